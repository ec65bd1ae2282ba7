"""What a context is built from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple

from conversations.context.blocks import Block
from conversations.context.corrections import Corrections, StoredCorrection
from conversations.context.history import History
from conversations.context.tokens import count_text, count_tools, default_factor
from conversations.context.tools import anthropic_tools

CacheTtl = Literal["5m", "1h", "auto"]


class StoredSummary(NamedTuple):
    text: str
    covers: int  # How many leading messages it stands for.
    operator_sentences: tuple[str, ...] = ()  # The last to be cut. The newest edit's come first.

    def corrected(self, corrections: Corrections) -> "StoredSummary":
        own = self.operator_sentences
        sentences = tuple(corrections.apply(sentence, [sentence]) for sentence in own)
        return StoredSummary(corrections.apply(self.text, own), self.covers, sentences)


class StoredMemory(NamedTuple):
    kind: str
    text: str
    position: int
    ended_at: int | None = None  # The message that corrected or settled it.


class PastItem(NamedTuple):
    """A memory item of another conversation."""

    kind: str
    text: str
    said_at: datetime


class PastMessage(NamedTuple):
    """A message of another conversation, before its text is read."""

    number: int
    said_at: datetime
    tokens: int


class Recollection(NamedTuple):
    """What the user's other conversations hold for one question, the best first."""

    items: Sequence[PastItem]
    messages: Iterable[PastMessage]
    read: Callable[[Sequence[PastMessage]], Iterable[tuple[PastMessage, str]]]  # Gives each one's line.


@dataclass(frozen=True)
class Source:
    history: History
    model: str
    system_prompt: str = ""
    tools: Sequence[Block] = ()
    summaries: Sequence[StoredSummary] = ()  # Oldest first.
    memory: Sequence[StoredMemory] = ()  # Oldest first.
    facts: Sequence[str] = ()  # Added by operators.
    token_factor: float | None = None
    # A question's cosine with each message, or NaN.
    similarity: Callable[[str], Sequence[float]] | None = None
    corrections: Sequence[StoredCorrection] = ()  # Oldest first.
    # The first reply that is known to have answered anything but this prompt and all the messages before it.
    first_altered_reply: int | None = None
    # From a question, and the time after which nothing counts, to what the user's other conversations hold.
    recollect: Callable[[str, datetime | None], Recollection | None] | None = None

    @cached_property
    def factor(self) -> float:
        return self.token_factor or default_factor(self.model)

    @cached_property
    def head_tokens(self) -> int:
        """The tools and the system prompt, before the model's factor."""
        return count_tools(anthropic_tools(self.tools)) + count_text(self.system_prompt)


@dataclass(frozen=True)
class Settings:
    """What is None takes the strategy's default, or for `max_tokens` the model's."""

    strategy: str = "hybrid"
    token_budget: int | None = None
    max_turns: int | None = None
    max_messages: int | None = None
    cache: bool | None = None
    placement: Literal["system", "messages"] = "system"
    max_tokens: int | None = None
    cache_ttl: CacheTtl | None = None
    user_memory: bool = False  # Whether to draw on the user's other conversations in the same app.
