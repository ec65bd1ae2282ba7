"""Key facts: the values in a history, ranked by who said them, how often they came up and how lately."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from conversations.context.blocks import blocks_of, is_call
from conversations.context.history import History
from conversations.context.masking import MaskedTexts, masked_text
from conversations.context.spotting import Spot, spot
from conversations.context.tokens import count_text

KIND_WEIGHTS = {"identifier": 4.0, "address": 3.0, "date": 3.0, "amount": 1.0, "timestamp": 0.0}
# Who mentions it: what that adds, and how the page explains it.
VOICES = {
    "user": (4.0, "given by the user"),
    "call": (2.0, "passed to a tool"),
    "assistant": (1.0, "stated by the assistant"),
    "system": (1.0, "in a system message"),
    "tool": (0.0, "returned by a tool"),
}
REUSE_WEIGHT = 0.5
RECENCY_WEIGHT = 1.5
STRONG = 4.0  # From this score, a fact comes before an extractive summary.


@dataclass(frozen=True)
class KeyFact:
    value: str
    kind: str
    label: str
    position: int  # Where it was first said.
    voice: str
    mentions: int
    score: float

    @property
    def text(self) -> str:
        return f"{self.label} {self.value}"

    @property
    def why(self) -> str:
        reuse = f", and in {self.mentions} messages" if self.mentions > 1 else ""
        return f"{self.kind.capitalize()} {VOICES[self.voice][1]}{reuse}"


@dataclass
class Trail:
    """Everywhere that one value appears."""

    first: Spot
    positions: list[int] = field(default_factory=list)
    voices: list[str] = field(default_factory=list)  # The weightiest so far, at each of those positions.

    @cached_property
    def tokens(self) -> int:
        return count_text(f" {self.first.value},")


class FactIndex:
    def __init__(self) -> None:
        self.trails: dict[str, Trail] = {}  # In the order of their first mentions.

    def add(self, history: History, position: int) -> None:
        entry = history.entries[position]
        voice = "call" if any(map(is_call, blocks_of(entry.content))) else entry.speaker
        asked = masked_text(history, position - 1) if position and voice == "user" else ""
        for found in spot(masked_text(history, position), asked):
            trail = self.trails.setdefault(found.value, Trail(found))
            trail.positions.append(position)
            trail.voices.append(max([voice, *trail.voices[-1:]], key=lambda each: VOICES[each][0]))


def key_facts(history: History, upto: int | None = None, limit: int | None = None) -> list[KeyFact]:
    """The facts of the first `upto` messages, the likeliest to matter first."""
    end = len(history) if upto is None else upto
    ranked = history.remember(("facts", end), lambda: sorted(_facts(history, end), key=lambda f: -f.score))
    return ranked[:limit]


def _facts(history: History, end: int) -> Iterator[KeyFact]:
    trails = history.index(FactIndex, end).trails
    secrets = history.index(MaskedTexts, end).first_seen
    for value, trail in trails.items():
        mentions = bisect_left(trail.positions, end)
        if not mentions:
            return
        if secrets.get(value, end) < end:  # Only a later message showed it to be one.
            continue
        voice = trail.voices[mentions - 1]
        score = (
            KIND_WEIGHTS[trail.first.kind]
            + VOICES[voice][0]
            + REUSE_WEIGHT * min(math.log2(mentions), 4)
            + RECENCY_WEIGHT * trail.positions[mentions - 1] / end
        )
        yield KeyFact(value, trail.first.kind, trail.first.label, trail.positions[0], voice, mentions, score)
