"""Drawing messages as a strip of cells. A long conversation has several messages to a cell."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from math import ceil
from typing import NamedTuple

from conversations.context import Fate

MAX_CELLS = 130
MAX_LABELS = 8
# A cell shows the first of these that any of its messages has.
FATES: list[Fate] = ["recalled", "sent", "shortened", "summarised", "dropped"]


class Cell(NamedTuple):
    position: int
    kind: str
    title: str


class Strips:
    def __init__(self, length: int, turn_starts: Sequence[int]) -> None:
        step = max(ceil(length / MAX_CELLS), 1)
        self.spans = [range(start, min(start + step, length)) for start in range(0, length, step)]
        self._turn_starts = turn_starts
        self._names = [self._name(span) for span in self.spans]

    def turn_of(self, position: int) -> int:
        return max(bisect_right(self._turn_starts, position), 1)

    def of_fates(self, fates: Sequence[Fate]) -> list[Cell]:
        cells = []
        for span, name in zip(self.spans, self._names, strict=True):
            inside = fates[span.start : span.stop]
            fate = next(fate for fate in FATES if fate in inside)
            title = f"{name}: {fate_counts(inside) if len(span) > 1 else fate}"
            cells.append(Cell(span.start + inside.index(fate), fate, title))
        return cells

    def of_matches(self, positions: Sequence[int]) -> list[Cell]:
        cells = []
        for span, name in zip(self.spans, self._names, strict=True):
            inside = positions[bisect_left(positions, span.start) : bisect_left(positions, span.stop)]
            cells.append(Cell(inside[0], "match", name) if inside else Cell(span.start, "", ""))
        return cells

    def axis(self) -> list[int | None]:
        """A turn's number over the cell where it begins, for turn 1 and for round numbers."""
        turns = self.turn_of(self.spans[-1][-1]) if self.spans else 0
        every = next(
            n * 10**power for power in range(7) for n in (1, 2, 5) if n * 10**power * MAX_LABELS >= turns
        )
        labels: list[int | None] = [None] * len(self.spans)
        for turn in range(every, turns + 1, every):
            if turn > 1:
                labels[self._turn_starts[turn - 1] // len(self.spans[0])] = turn
        return [1, *labels[1:]] if labels else []

    def turns_in_words(self, positions: Sequence[int], most: int = 6) -> str:
        """Such as "turns 1–4, 9"."""
        turns = sorted({self.turn_of(at) for at in positions})
        runs = [
            [turn for _, turn in run] for _, run in groupby(enumerate(turns), lambda pair: pair[1] - pair[0])
        ]
        words = [f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
        rest = " and more" if len(words) > most else ""
        return f"turn{'s' if len(turns) > 1 else ''} {', '.join(words[:most])}{rest}" if turns else ""

    def _name(self, span: range) -> str:
        messages = f"messages {span.start + 1}–{span.stop}" if len(span) > 1 else f"message {span.stop}"
        return f"Turn {self.turn_of(span.start)}, {messages}"


def fate_counts(fates: Sequence[Fate]) -> str:
    counts = Counter(fates)
    return ", ".join(f"{counts[fate]:,} {fate}" for fate in FATES if counts[fate])
