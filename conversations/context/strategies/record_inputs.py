"""What `hybrid` and `recall` put in the record: pins, operators' facts, summary, memory and key facts."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

from conversations.context.facts import HIGH_SCORE, KeyFact, corrected_facts, ranked_facts
from conversations.context.record import (
    FACTS,
    Record,
    frame_tokens,
    line_tokens,
    memory_line,
    operator_tokens,
    pinned_line,
)
from conversations.context.scene import Cut, Scene
from conversations.context.source import StoredMemory, StoredSummary

HEADING_TOKENS = 12
LEAST_FACT_TOKENS = 3
MOST_MEMORY_ITEMS = 100


@dataclass(frozen=True)
class RecordInputs:
    pinned: Sequence[int]
    facts: Sequence[str]
    summary: StoredSummary | None
    memory: Sequence[StoredMemory]

    @classmethod
    def of(cls, scene: Scene) -> Self:
        pinned = scene.history.pinned[: bisect_left(scene.history.pinned, scene.stored)]
        facts = tuple(scene.corrections.apply(fact, [fact]) for fact in scene.source.facts)
        return cls(tuple(pinned), facts, scene.summary, scene.memory[-MOST_MEMORY_ITEMS:])

    def size(self, scene: Scene, cut: Cut | None = None) -> int:
        """The tokens to reserve, rounded up so that one more memory item seldom moves the cut."""
        pinned = self.pinned if cut is None else _left_out(scene, cut, self.pinned)
        tokens = self._unpinned_tokens + sum(line_tokens(pinned_line(scene, at)) for at in pinned)
        step = max(scene.room // 20, 1)
        return tokens and -(-(tokens + 2 * frame_tokens() + HEADING_TOKENS) // step) * step

    @cached_property
    def operator_size(self) -> int:
        """The tokens of a record that holds only what operators wrote, which is the last to go."""
        tokens = sum(map(line_tokens, self.facts)) + operator_tokens(self.summary)
        return tokens and tokens + frame_tokens() + HEADING_TOKENS

    @cached_property
    def _unpinned_tokens(self) -> int:
        summary = [self.summary.text] if self.summary else []
        return sum(map(line_tokens, [*self.facts, *map(memory_line, self.memory), *summary]))

    def split_memory(self, scene: Scene, cut: Cut) -> tuple[list[StoredMemory], list[StoredMemory]]:
        """The items for the record, and those for the turn record, where a new one costs no cached prefix.

        A turn record keeps its turn out of the cache, so it does not repeat a message that is sent whole.
        """
        edge = cut.start if scene.settings.cache else scene.stored
        newer = [item for item in self.memory if item.position >= edge]
        turn_record = [item for item in newer if _left_out(scene, cut, [item.position])]
        return [item for item in self.memory if item.position < edge], turn_record

    def record(self, scene: Scene, cut: Cut, room: int, fact_room: int, extract_room: int) -> Record:
        """Up to `room` tokens: `fact_room` for key facts, and `extract_room` of that for extracts."""
        pinned, (memory, _) = _left_out(scene, cut, self.pinned), self.split_memory(scene, cut)
        edge = min(max(cut.start, cut.whole_from), scene.stored)

        def fill() -> Record:
            missing = _missing_facts(scene, cut, edge)
            if scene.corrections.replacements:
                missing = corrected_facts(missing, scene.corrections)
            ranked = list(islice(missing, max(fact_room, 0) // LEAST_FACT_TOKENS))
            record = Record(room)
            record.add_pinned(scene, pinned, reserve=max(self.operator_size - frame_tokens(), 0))
            record.add_operator_lines(FACTS, self.facts)
            reserve = min(fact_room, room // 3, sum(line_tokens(fact.text) for fact in ranked[:50]))
            if self.summary:
                record.add_summary(self.summary, reserve)
            record.add_memory(memory, reserve)
            record.room = min(room, record.tokens + fact_room)
            record.add_facts(fact for fact in ranked if fact.score >= HIGH_SCORE)
            record.add_extracts(
                scene, min(cut.start, scene.stored), min(extract_room, record.left(FACTS) * 3 // 4)
            )
            record.add_facts(fact for fact in ranked if fact.score < HIGH_SCORE)
            return record

        sizes = cut, edge, scene.first, room, fact_room, extract_room
        key = sizes, pinned, self.facts, self.summary, tuple(memory), scene.corrections.replacements
        return scene.history.cached(key, fill)


def _left_out(scene: Scene, cut: Cut, positions: Sequence[int]) -> tuple[int, ...]:
    return tuple(
        at for at in positions if at < cut.start or (at < cut.whole_from and scene.shortenable(at, at + 1))
    )


def _missing_facts(scene: Scene, cut: Cut, edge: int) -> Iterator[KeyFact]:
    for fact in ranked_facts(scene.history, edge):
        if fact.position < cut.start or scene.shortenable(fact.position, fact.position + 1):
            yield fact
