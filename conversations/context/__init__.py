"""What the model sees: strategies, token counts, key facts and valid requests. No Django, and no I/O."""

from conversations.context.blocks import Block, Content, starts_turn, text_of
from conversations.context.secrets import has_secret, mask
from conversations.context.tokens import count_content, count_text, count_tools, default_factor, family

__all__ = [
    "Block",
    "Content",
    "count_content",
    "count_text",
    "count_tools",
    "default_factor",
    "family",
    "has_secret",
    "mask",
    "starts_turn",
    "text_of",
]
