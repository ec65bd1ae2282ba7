"""What the model sees: strategies, token counts, key facts and valid requests. No Django, and no I/O."""

from conversations.context.blocks import Block, Content, starts_turn, text_of
from conversations.context.building import Context, Fate, build
from conversations.context.corrections import Corrections, StoredCorrection
from conversations.context.extractive import summarise
from conversations.context.facts import KeyFact, key_facts
from conversations.context.history import Entry, History
from conversations.context.masking import known_secrets, masked_text
from conversations.context.secrets import MASK, KnownSecrets, has_secret, mask
from conversations.context.source import Settings, Source, StoredMemory, StoredSummary
from conversations.context.strategies import STRATEGIES
from conversations.context.summary_timing import summary_coverage, summary_due, summary_tokens
from conversations.context.tokens import count_content, count_text, count_tools, default_factor, family
from conversations.context.words import sentences, terms

__all__ = [
    "MASK",
    "STRATEGIES",
    "Block",
    "Content",
    "Context",
    "Corrections",
    "Entry",
    "Fate",
    "History",
    "KeyFact",
    "KnownSecrets",
    "Settings",
    "Source",
    "StoredCorrection",
    "StoredMemory",
    "StoredSummary",
    "build",
    "count_content",
    "count_text",
    "count_tools",
    "default_factor",
    "family",
    "has_secret",
    "key_facts",
    "known_secrets",
    "mask",
    "masked_text",
    "sentences",
    "starts_turn",
    "summarise",
    "summary_coverage",
    "summary_due",
    "summary_tokens",
    "terms",
    "text_of",
]
