"""Key facts: the values in a history, ranked by who said them, how often they came up and how lately."""

import math
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from conversations.context.blocks import blocks_of, is_call
from conversations.context.corrections import REMOVED, Corrections
from conversations.context.dates import note
from conversations.context.history import History
from conversations.context.masking import known_secrets, masked_text
from conversations.context.values import FoundValue, find_values
from conversations.unicode import ascii_digits

KIND_WEIGHTS = {"identifier": 4.0, "address": 3.0, "date": 3.0, "amount": 1.0, "time": 0.5, "timestamp": 0.0}
# Who mentions it: what that adds, and how the page explains it.
SPEAKERS = {
    "user": (4.0, "given by the user"),
    "call": (2.0, "passed to a tool"),
    "assistant": (1.0, "stated by the assistant"),
    "system": (1.0, "in a system message"),
    "tool": (0.0, "returned by a tool"),
}
REUSE_WEIGHT = 0.5
RECENCY_WEIGHT = 1.5
NEVER = 2**31 - 1
HIGH_SCORE = 4.0  # From this score, a fact comes before an extractive summary.


class KeyFact(NamedTuple):
    value: str
    kind: str
    label: str
    position: int  # Where it was first said.
    speaker: str
    mentions: int
    score: float

    @property
    def text(self) -> str:
        return f"{self.label} {self.value}"

    @property
    def why(self) -> str:
        reuse = f", and in {self.mentions} messages" if self.mentions > 1 else ""
        return f"{self.kind.capitalize()} {SPEAKERS[self.speaker][1]}{reuse}"


class Mention(NamedTuple):
    """A value as it stood after one message that held it."""

    first: FoundValue
    first_at: int
    speaker: str  # The highest-ranked so far.
    times: int

    @property
    def weight(self) -> float:
        reuse = REUSE_WEIGHT * min(math.log2(self.times), 4)
        return KIND_WEIGHTS[self.first.kind] + SPEAKERS[self.speaker][0] + reuse


class FactIndex:
    """Every mention, in order. The columns beside them let numpy rank a long history as of any turn."""

    def __init__(self) -> None:
        self.mentions: list[Mention] = []
        self.positions = array("i")
        self.repeated_at = array("i")
        self.weights = array("d")
        self._latest: dict[str, int] = {}

    def add(self, history: History, position: int) -> None:
        entry = history.entries[position]
        speaker = "call" if any(map(is_call, blocks_of(entry.content))) else entry.speaker
        asked = masked_text(history, position - 1) if position and speaker == "user" else ""
        for found in find_values(masked_text(history, position), asked):
            key = ascii_digits(found.value)
            if when := note(found.label, entry.created_at):
                found = found._replace(label=f"{when} {found.label}")
            mention = Mention(found, position, speaker, 1)
            if (latest := self._latest.get(key)) is not None:
                before = self.mentions[latest]
                strongest = max(speaker, before.speaker, key=lambda each: SPEAKERS[each][0])
                mention = Mention(before.first, before.first_at, strongest, before.times + 1)
                self.repeated_at[latest] = position
            self._latest[key] = len(self.mentions)
            self.mentions.append(mention)
            self.positions.append(position)
            self.repeated_at.append(NEVER)
            self.weights.append(mention.weight)

    def latest(self, value: str) -> Mention | None:
        at = self._latest.get(ascii_digits(value))
        return None if at is None else self.mentions[at]

    def ranked(self, end: int) -> Iterator[tuple[Mention, float]]:
        """Each value's last mention before `end`, with its score, the highest first."""
        count = bisect_left(self.positions, end)
        last = np.flatnonzero(np.array(self.repeated_at[:count]) >= end)
        scores = np.array(self.weights)[last] + RECENCY_WEIGHT * np.array(self.positions)[last] / end
        order = np.argsort(-scores, kind="stable")
        return zip(map(self.mentions.__getitem__, last[order].tolist()), scores[order].tolist(), strict=True)


def key_facts(history: History, upto: int | None = None, limit: int | None = None) -> list[KeyFact]:
    """The facts of the first `upto` messages, the likeliest to matter first."""
    return list(islice(ranked_facts(history, len(history) if upto is None else upto), limit))


def first_mention(history: History, value: str) -> Mention | None:
    """Where a value was first said, and with which label. None if it is not a key fact."""
    return history.index(FactIndex, len(history)).latest(value)


def corrected_facts(facts: Iterable[KeyFact], corrections: Corrections) -> Iterator[KeyFact]:
    """Without those that were struck out, or that a correction made into a repeat."""
    seen = set()
    for fact in facts:
        value = corrections.apply(fact.value)
        if REMOVED not in value and value not in seen:
            seen.add(value)
            yield fact._replace(value=value, label=corrections.apply(fact.label))


def ranked_facts(history: History, end: int) -> Iterator[KeyFact]:
    secrets = known_secrets(history, end)

    @cache
    def text_at(position: int) -> str:
        """A later message may have shown a value to be a secret, or a part of one."""
        return secrets.mask(masked_text(history, position))

    for ((value, kind, label), first_at, speaker, times), score in history.index(FactIndex, end).ranked(end):
        if not secrets or value in text_at(first_at):
            yield KeyFact(value, kind, secrets.mask(label), first_at, speaker, times, score)
