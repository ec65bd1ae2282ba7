"""Decides whether an app's spend, cache hits or errors are far from usual. It reads no database.

"Usual" is a median, so one odd day does not move it, and it heeds the weekday, so a weekly rhythm is usual.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import median
from typing import NamedTuple

DAY, WEEK = timedelta(days=1), timedelta(days=7)
WEEKS = 4
HISTORY = (WEEKS + 2) * WEEK  # The weeks behind each of the last fourteen days.
LEAST_DAYS = 3
DEVIATIONS = 5


class Reading(NamedTuple):
    """An app's calls in a day or an hour. Amounts are nano-dollars."""

    calls: int = 0
    cost: int = 0
    prompt_tokens: int = 0
    read_tokens: int = 0
    uncached_cost: int = 0
    """What the prompts would have cost with no cache."""
    saved: int = 0
    attempts: int = 0
    """The bot's own calls, failed ones included."""
    errors: int = 0


@dataclass(frozen=True)
class Traffic:
    days: Mapping[date, Reading]
    today: date
    hour: Callable[[int], Reading]
    """The last 60 minutes, or the same ones so many days ago."""

    def on(self, day: date) -> Reading:
        return self.days.get(day, Reading())

    def before(self, day: date, step: timedelta, count: int) -> list[date]:
        """Earlier days, the latest first. The first day with calls is left out, as it may be a part."""
        first = min(self.days, default=day)
        return [earlier for n in range(1, count + 1) if (earlier := day - n * step) > first]

    def is_known(self, day: date) -> bool:
        return len(self.before(day, DAY, LEAST_DAYS)) == LEAST_DAYS

    def like(self, day: date, amount: Callable[[Reading], int]) -> date:
        """The earlier day that stands for this one: the median of its weekday.

        With under three weeks to go by, that weekday may have been a holiday, so a middling day of the past
        week counts too. In the first week, it is the highest so far.
        """

        def amount_on(each: date) -> int:
            return amount(self.on(each))

        weekdays, week = self.before(day, WEEK, WEEKS), self.before(day, DAY, 7)
        if not weekdays:
            return max([*week, day - WEEK], key=amount_on)
        middles = [sorted(days, key=amount_on)[len(days) // 2] for days in (weekdays, week)]
        return middles[0] if len(weekdays) >= 3 else max(middles, key=amount_on)


class Anomaly(NamedTuple):
    day: date
    reading: Reading
    value: float
    usual: float
    is_hour: bool = False
    extra_cost: int = 0


class Rule(ABC):
    def __init__(self, traffic: Traffic, least_cost: int) -> None:
        self.traffic, self.least_cost = traffic, least_cost

    def find(self, alerted_on: date | None) -> Anomaly | None:
        """An anomaly of yesterday or today, unless it goes on from the one that was last alerted."""
        today = self.traffic.today
        for day in filter(self.traffic.is_known, (today - DAY, today)):
            if alerted_on is None or (alerted_on < day and self.is_new(alerted_on, day)):
                if anomaly := self.of_day(day):
                    return anomaly
                if day == today:
                    return self.of_hour()
        return None

    def is_new(self, alerted_on: date, day: date) -> bool:
        between = self.traffic.before(day, DAY, (day - alerted_on).days - 1)
        return day - alerted_on > WEEKS * WEEK or any(
            map(self.is_usual, filter(self.traffic.is_known, between))
        )

    @abstractmethod
    def of_day(self, day: date) -> Anomaly | None: ...

    def of_hour(self) -> Anomaly | None:
        return None

    @abstractmethod
    def is_usual(self, day: date) -> bool:
        """Whether a whole day was back to normal. One with too few calls to tell was not."""


class SpendSpike(Rule):
    """Today is held against a whole usual day, so the hour at which the calls come does not matter."""

    FACTOR = 2
    FIRST_WEEK_FACTOR = 5
    USUAL_FACTOR = 1.3

    def of_day(self, day: date) -> Anomaly | None:
        reading, usual = self.traffic.on(day), self.usual(day)
        extra = round(reading.cost - usual)
        if reading.cost > usual * self._factor(day) and extra >= self.least_cost:
            return Anomaly(day, reading, reading.cost, usual, extra_cost=extra)
        return None

    def is_usual(self, day: date) -> bool:
        return 0 < self.traffic.on(day).cost <= self.USUAL_FACTOR * self.usual(day)

    def is_new(self, alerted_on: date, day: date) -> bool:
        """Also when spend that has been high for a whole day doubles again, and not by its weekly rhythm."""
        days = [day - n * DAY for n in range((day - alerted_on).days + 1)]
        costs = [self.traffic.on(each).cost for each in days]
        has_doubled = len(days) > 2 and costs[0] > self.FACTOR * max(costs[1:])
        if has_doubled and self.traffic.is_known(alerted_on):
            multiples = [cost / max(self._like(each), 1) for each, cost in zip(days, costs, strict=True)]
            has_doubled = multiples[0] > self.FACTOR * max(multiples[1:])
        return has_doubled or super().is_new(alerted_on, day)

    def usual(self, day: date) -> float:
        """A growing app's usual day grows with it."""
        return self._like(day) * max(1, median(self._ratios(day, 7) or [1]))

    def _like(self, day: date) -> int:
        return self.traffic.on(self.traffic.like(day, lambda reading: reading.cost)).cost

    def _ratios(self, day: date, count: int) -> list[float]:
        """The cost of each recent day, as a multiple of its weekday's."""
        days = (each for each in self.traffic.before(day, DAY, count) if self.traffic.before(each, WEEK, 1))
        return [
            cost / like
            for each in days
            if (like := self._like(each)) and (cost := self.traffic.on(each).cost)
        ]

    def _factor(self, day: date) -> float:
        """An app whose days vary much must go further, and so must one whose week is not yet known."""
        if not self.traffic.before(day, WEEK, 1):
            return self.FIRST_WEEK_FACTOR
        ratios = self._ratios(day, 14)
        if len(ratios) < LEAST_DAYS:
            return self.FACTOR + 1
        return max(self.FACTOR, math.exp(3 * _spread([math.log(ratio) for ratio in ratios])))


class RateRule(Rule):
    """A share that is bad when high: of prompt tokens that missed the cache, or of calls that failed."""

    LEAST_CALLS: int
    LEAST_RISE: float

    def of_day(self, day: date) -> Anomaly | None:
        reading = self.traffic.on(day)
        # Part of a day may be unlike the whole, as when a nightly job is all that has run so far.
        whole = self.bad(self.traffic.on(self.traffic.like(day, self.bad)))
        if day == self.traffic.today and self.bad(reading) < 1.5 * whole:
            return None
        return self._against_days(day, reading)

    def of_hour(self) -> Anomaly | None:
        """The hour must stand out from the same hour of earlier days too, which takes longer to read."""
        today, reading = self.traffic.today, self.traffic.hour(0)
        anomaly = self._against_days(today, reading, is_hour=True)
        if not anomaly:
            return None
        earlier = {day: self.traffic.hour((today - day).days) for day in self.traffic.before(today, DAY, 14)}
        for days in (earlier, self.traffic.before(today, WEEK, 2)):
            alike = [earlier[day] for day in days if self.has_enough(earlier[day])]
            if alike and not self.stands_out(reading, self._median(alike), self.LEAST_RISE):
                return None
        return anomaly

    def is_usual(self, day: date) -> bool:
        reading, (usual, _) = self.traffic.on(day), self._usual(day)
        if usual is None or not self.has_enough(reading):
            return False
        return self.rate(reading) < self.rate(usual) + self.LEAST_RISE / 2

    def _against_days(self, day: date, reading: Reading, is_hour: bool = False) -> Anomaly | None:
        usual, spread = self._usual(day)
        rise = max(self.LEAST_RISE * (2 if is_hour else 1), DEVIATIONS * spread)
        if usual and self.has_enough(reading) and self.stands_out(reading, usual, rise):
            extra = self.extra_cost(reading, usual)
            return Anomaly(day, reading, self.rate(reading), self.rate(usual), is_hour, extra)
        return None

    def _usual(self, day: date) -> tuple[Reading | None, float]:
        """The median of the last two weeks or of this weekday, whichever is worse, and how much days vary."""
        recent, weekdays = (
            list(filter(self.has_enough, map(self.traffic.on, self.traffic.before(day, step, count))))
            for step, count in ((DAY, 14), (WEEK, WEEKS))
        )
        if len(recent) < LEAST_DAYS:
            return None, 0
        medians = [self._median(each) for each in (recent, weekdays) if each]
        return max(medians, key=self.rate), _spread([self.rate(each) for each in recent])

    def _median(self, readings: Iterable[Reading]) -> Reading:
        ordered = sorted(readings, key=self.rate)
        return ordered[len(ordered) // 2]

    def stands_out(self, reading: Reading, usual: Reading, least_rise: float) -> bool:
        return self.rate(reading) >= self.rate(usual) + least_rise

    def extra_cost(self, reading: Reading, usual: Reading) -> int:
        return 0

    @abstractmethod
    def has_enough(self, reading: Reading) -> bool: ...

    @abstractmethod
    def bad(self, reading: Reading) -> int: ...

    @abstractmethod
    def rate(self, reading: Reading) -> float: ...


class CacheFall(RateRule):
    LEAST_CALLS = 20
    LEAST_RISE = 0.2

    def has_enough(self, reading: Reading) -> bool:
        return reading.calls >= self.LEAST_CALLS and reading.uncached_cost > 0

    def bad(self, reading: Reading) -> int:
        return reading.prompt_tokens - reading.read_tokens

    def rate(self, reading: Reading) -> float:
        return self.bad(reading) / reading.prompt_tokens

    def extra_cost(self, reading: Reading, usual: Reading) -> int:
        """What caching would have saved at the usual rate, less what it did."""
        return round(reading.uncached_cost * usual.saved / usual.uncached_cost - reading.saved)

    def stands_out(self, reading: Reading, usual: Reading, least_rise: float) -> bool:
        return (
            super().stands_out(reading, usual, least_rise)
            and self.extra_cost(reading, usual) >= self.least_cost
        )


class ErrorRise(RateRule):
    LEAST_CALLS = 10
    LEAST_RISE = 0.04
    FACTOR = 3

    def has_enough(self, reading: Reading) -> bool:
        return reading.attempts >= self.LEAST_CALLS

    def bad(self, reading: Reading) -> int:
        return reading.errors

    def rate(self, reading: Reading) -> float:
        return reading.errors / reading.attempts

    def stands_out(self, reading: Reading, usual: Reading, least_rise: float) -> bool:
        rate = self.rate(usual)
        by_chance = reading.attempts * rate + DEVIATIONS * math.sqrt(reading.attempts * rate * (1 - rate))
        is_many = reading.errors >= max(self.LEAST_CALLS, by_chance)
        # A rate above a third cannot triple.
        is_multiple = self.rate(reading) >= min(self.FACTOR * rate, (1 + rate) / 2)
        return is_many and is_multiple and super().stands_out(reading, usual, least_rise)


def _spread(values: Sequence[float]) -> float:
    """A standard deviation that a few outliers do not widen, from the median absolute deviation."""
    middle = median(values)
    return 1.4826 * median(abs(value - middle) for value in values)
