"""Pauses between calls, and the lifetime of cache entries that they make cheapest."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Literal, NamedTuple, Self

from conversations.context.history import History, starts_reply

Lifetime = Literal["5m", "1h"]
LIFETIMES: dict[Lifetime, timedelta] = {"5m": timedelta(minutes=5), "1h": timedelta(hours=1)}


class CacheRates(NamedTuple):
    """As multiples of the model's input rate."""

    read: float = 0.1
    write_5m: float = 1.25
    write_1h: float = 2.0

    def write(self, lifetime: Lifetime | None) -> float:
        return {"5m": self.write_5m, "1h": self.write_1h, None: 1.0}[lifetime]


class Pauses(NamedTuple):
    """Calls, by the time since the one before. A conversation's first call follows a long pause."""

    short: float = 0  # Up to five minutes.
    medium: float = 0  # Up to an hour.
    long: float = 0

    @classmethod
    def between(cls, conversations: Iterable[Sequence[datetime]]) -> Self:
        """From the times of each conversation's calls."""
        counts = [0, 0, 0]
        for times in conversations:
            counts[2] += 1
            for before, after in pairwise(times):
                counts[sum(after - before > lifetime for lifetime in LIFETIMES.values())] += 1
        return cls(*counts)

    @property
    def calls(self) -> float:
        return sum(self)

    def plus(self, other: "Pauses", at_most: float) -> "Pauses":
        """With `other` counting as no more than so many calls."""
        weight = min(1, at_most / other.calls)
        return Pauses(*(own + weight * more for own, more in zip(self, other, strict=True)))

    def hit_rate(self, lifetime: Lifetime | None) -> float:
        return {"5m": self.short, "1h": self.short + self.medium, None: 0}[lifetime] / self.calls

    def cost(self, lifetime: Lifetime | None, rates: CacheRates, new_share: float) -> float:
        """Of a prompt of which `new_share` is new with each call, as a multiple of its uncached cost."""
        read = self.hit_rate(lifetime) * (1 - new_share)
        return read * rates.read + (1 - read) * rates.write(lifetime)


class UsualPauses(NamedTuple):
    """From conversations before this one."""

    whose: Literal["user", "app"]
    pauses: Pauses


class CallTimes:
    """An index of the calls that a history stands for: one for each reply. Calls are numbered from 0."""

    def __init__(self) -> None:
        self.replies: list[int] = []  # Each call's reply, by position.
        self.times: list[datetime | None] = []
        self.after_pause: list[int] = []  # The calls that follow a medium or a long pause.
        self.after_long_pause: list[int] = []

    def add(self, history: History, position: int) -> None:
        if not starts_reply(history.entries, position):
            return
        call, at = len(self.replies), history.entries[position - 1].created_at
        if (pause := self.pause_before(call, at)) > LIFETIMES["5m"]:
            self.after_pause.append(call)
        if pause > LIFETIMES["1h"]:
            self.after_long_pause.append(call)
        # Position orders messages, whatever their times.
        self.times.append(max(filter(None, [at, *self.times[-1:]]), default=None))
        self.replies.append(position)

    def pause_before(self, call: int, at: datetime | None) -> timedelta:
        if not call:
            return timedelta.max
        before = self.times[call - 1]
        return at - before if at and before else timedelta()

    def pauses(self, first: int, last: int) -> Pauses:
        """Before each of the calls from `first` to `last`."""
        paused, long = (
            bisect_right(calls, last) - bisect_right(calls, first - 1)
            for calls in (self.after_pause, self.after_long_pause)
        )
        return Pauses(last + 1 - first - paused, paused - long, long)
