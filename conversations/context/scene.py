"""A history as it stood when one call was to be made. Sizes are tiktoken's, before the model's factor."""

import math
from bisect import bisect_left
from copy import copy
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Self

from conversations.context.corrections import REMOVED, Corrections
from conversations.context.history import Entry
from conversations.context.source import Settings, Source, StoredMemory, StoredSummary
from conversations.context.validity import OPENER_TOKENS

UNLIMITED = 10**12


class Cut(NamedTuple):
    """The run of recent messages that a request holds."""

    start: int
    whole_from: int = 0  # Bulky tool results before this position are shortened.
    with_question: bool = False  # A cut inside the current turn may still keep the message that began it.


class Scene:
    def __init__(self, source: Source, settings: Settings, stored: int, message: Entry | None = None) -> None:
        self.source, self.settings, self.history = source, settings, source.history
        self.stored, self.message = stored, message
        self._reserved = 0
        self.length = stored + (message is not None)
        self._message_weight = (
            message.weight_after(self.entry(stored - 1) if stored else None) if message else 0
        )
        self._stored_turns = bisect_left(self.history.turn_starts, stored)
        self.turns = self._stored_turns + bool(message and message.starts_turn)
        self.question = self.turn_start(1)
        self.compacted = self._compacted()
        self.first = self.compacted.stop  # The first message that a strategy may keep or cut.
        self.latest_cut = max(self._latest_cut(), self.first)
        self.question = max(self.question, self.first)

    @property
    def time(self) -> datetime | None:
        """When the call is made. A next message with no time of its own follows the last one at once."""
        last = self.entry(self.stored - 1).created_at if self.stored else None
        return (self.message and self.message.created_at) or last

    @property
    def room(self) -> int:
        """What the budget leaves for messages and for the record of older ones."""
        budget = self.settings.token_budget
        if budget is None:
            return UNLIMITED
        return math.floor(budget / self.source.factor - 1e-6) - self.fixed_tokens - self._reserved

    @property
    def fixed_tokens(self) -> int:
        return self.source.head_tokens + self.weight(self.compacted.start, self.compacted.stop)

    @property
    def full_size(self) -> int:
        """The size of all the messages, with nothing taken out."""
        return self.weight(self.first, self.length) + self.opener_size(Cut(self.first))

    @cached_property
    def corrections(self) -> Corrections:
        return Corrections.of(each for each in self.source.corrections if each.position < self.stored)

    @cached_property
    def summary(self) -> StoredSummary | None:
        """The newest summary that covers no message after this turn, corrected."""
        return self.corrected(self.summaries[-1]) if self.summaries else None

    @cached_property
    def summaries(self) -> list[StoredSummary]:
        """Those that cover no message after this turn, oldest first."""
        return [each for each in self.source.summaries if each.covers <= self.stored]

    def corrected(self, summary: StoredSummary) -> StoredSummary:
        return summary.corrected(self.corrections) if self.corrections.replacements else summary

    @property
    def memory(self) -> list[StoredMemory]:
        items = [
            item for item in self.source.memory if item.position < self.stored <= (item.ended_at or UNLIMITED)
        ]
        if not self.corrections.replacements:
            return items
        corrected = (item._replace(text=self.corrections.apply(item.text)) for item in items)
        return [item for item in corrected if REMOVED not in item.text]

    def reserving(self, tokens: int) -> Self:
        """The same scene with less room."""
        scene = copy(self)
        scene._reserved += tokens
        return scene

    def at(self, stored: int, message: Entry | None = None) -> "Scene":
        """The scene of another call, with the same room reserved."""
        return Scene(self.source, self.settings, stored, message).reserving(self._reserved)

    def entry(self, position: int) -> Entry:
        return self.message if self.message and position == self.stored else self.history.entries[position]

    def turn_start(self, back: int) -> int:
        """Where the last `back` turns begin, the current one included."""
        index = self.turns - back
        if index < 0:
            return 0
        return self.history.turn_starts[index] if index < self._stored_turns else self.stored

    def turn_start_from(self, position: int) -> int | None:
        back = self.turns - bisect_left(self.history.turn_starts, position, hi=self._stored_turns)
        return self.turn_start(back) if back and self.turn_start(back) >= position else None

    def turn_start_upto(self, position: int) -> int:
        if position >= self.question:
            return self.question
        index = bisect_left(self.history.turn_starts, position + 1)
        return max(self.history.turn_starts[index - 1] if index else 0, self.first)

    def weight(self, start: int, stop: int) -> int:
        return self._sum(self.history.totals, start, stop) + (
            self._message_weight if start <= self.stored < stop else 0
        )

    def shortenable(self, start: int, stop: int) -> int:
        return self._sum(self.history.shortenable, start, stop)

    def thinking(self, start: int, stop: int) -> int:
        return self._sum(self.history.thinking, start, stop)

    def size(self, cut: Cut, stop: int | None = None) -> int:
        """Of the messages that a cut keeps, up to `stop`, once earlier turns have lost their thinking."""
        stop = self.length if stop is None else stop
        saved = self.thinking(cut.start, min(self.question, stop)) + self.shortenable(
            cut.start, min(cut.whole_from, stop)
        )
        return self.opener_size(cut) + self.weight(cut.start, stop) - saved

    def opener_size(self, cut: Cut) -> int:
        """The tokens of the user message that must be put first, if the cut does not start with one."""
        if cut.with_question:
            return self.weight(self.question, self.question + 1)
        return 0 if cut.start < self.length and self.entry(cut.start).starts_turn else OPENER_TOKENS

    def _sum(self, totals: list[int], start: int, stop: int) -> int:
        stop = min(stop, self.stored)
        return totals[stop] - totals[start] if start < stop else 0

    def _latest_cut(self) -> int:
        """The last position to cut at: it keeps the newest message, and the tool call that it answers."""
        newest = max(self.length - 1, 0)
        replies = (at for at in range(newest, self.question - 1, -1) if self.entry(at).role == "assistant")
        return next(replies, newest) if self.length else 0

    def _compacted(self) -> range:
        """A signed compaction block stands for all before it: its message, with what answers its calls."""
        count = bisect_left(self.history.compactions, self.stored)
        if not count:
            return range(0)
        start = self.history.compactions[count - 1]
        stop = start + 1
        if self.entry(start).calls:
            answers = (at for at in range(stop, self.length) if self.entry(at).role == "user")
            stop = next(answers, start) + 1
        return range(start, stop)
