"""What a context is built from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import zip_longest
from typing import Literal, NamedTuple

from conversations.context.blocks import Block
from conversations.context.corrections import Corrections, StoredCorrection
from conversations.context.history import History
from conversations.context.pauses import CacheRates, UsualPauses
from conversations.context.tokens import count_text, count_tools, default_factor
from conversations.context.tools import anthropic_tools

CacheTtl = Literal["5m", "1h", "auto"]


class StoredSummary(NamedTuple):
    text: str
    covers: int  # How many leading messages it stands for.
    operator_sentences: tuple[str, ...] = ()  # The last to be cut. The newest edit's come first.
    created_at: datetime | None = None
    is_edit: bool = False  # An operator saved this version.

    def corrected(self, corrections: Corrections) -> "StoredSummary":
        own = self.operator_sentences
        sentences = tuple(corrections.apply(sentence, [sentence]) for sentence in own)
        return self._replace(text=corrections.apply(self.text, own), operator_sentences=sentences)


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
    fact_times: Sequence[datetime] = ()  # When each of `facts` was written, if that is known.
    cache_rates: CacheRates = CacheRates()  # noqa: RUF009 (it is immutable)
    usual_pauses: UsualPauses | None = None
    now: datetime | None = None  # The time of a next message that follows the whole history.

    @cached_property
    def factor(self) -> float:
        return self.token_factor or default_factor(self.model)

    @cached_property
    def head_tokens(self) -> int:
        """The tools and the system prompt, before the model's factor."""
        return count_tools(anthropic_tools(self.tools)) + count_text(self.system_prompt)

    def undated(self) -> "Source":
        """As if operators had written everything before the conversation began."""
        return replace(
            self,
            fact_times=(),
            summaries=[each._replace(created_at=None) for each in self.summaries],
            corrections=[each._replace(made_at=None) for each in self.corrections],
        )

    def as_of(self, upto: int) -> "Source":
        """Without what operators wrote after the first `upto` messages, if there are more than those.

        A memory item is as it was before they edited it.
        """
        entries = self.history.entries
        if upto >= len(entries) or not (time := entries[max(upto - 1, 0)].created_at):
            return self

        def is_known(written_at: datetime | None) -> bool:
            return written_at is None or written_at <= time

        facts = [fact for fact, at in zip_longest(self.facts, self.fact_times) if is_known(at)]
        summaries = [
            each
            for each in self.summaries
            if is_known(each.created_at) or not (each.is_edit or each.operator_sentences)
        ]
        later = [each for each in self.corrections if not is_known(each.made_at)]
        if not later and (len(facts), len(summaries)) == (len(self.facts), len(self.summaries)):
            return self
        unedited = [StoredMemory(each.kind, each.original, each.position) for each in later if each.kind]
        return replace(
            self,
            facts=facts,
            fact_times=list(filter(is_known, self.fact_times)),
            summaries=summaries,
            corrections=[each for each in self.corrections if is_known(each.made_at)],
            memory=sorted([*self.memory, *unedited], key=lambda item: item.position)
            if unedited
            else self.memory,
        )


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
