"""One month's spend, split by the values of a tag or by app. The lines add up to the total, to the cent."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import NamedTuple, Self

from costs.models import Period
from costs.reports import groups, spend
from costs.reports.groups import Group
from costs.reports.selection import Selection
from ctxkit import locks, money

CENT = 10_000_000


class Line(NamedTuple):
    group: Group
    cents: int
    previous_nanos: int | None

    @property
    def amount(self) -> Decimal | None:
        return None if self.group.known_nanos is None else Decimal(self.cents).scaleb(-2)


@dataclass(frozen=True)
class Statement:
    selection: Selection
    group_by: str
    lines: list[Line]
    """The most expensive first, and the calls that lack the tag last."""
    total: spend.Sums
    previous: spend.Sums
    sample_nanos: int

    @classmethod
    def of(cls, month: date, group_by: str) -> Self:
        selection = Selection(*Period.MONTH.around(month))
        before = Selection(*Period.MONTH.around(selection.first - timedelta(days=1)))
        with locks.snapshot():
            found = sorted(groups.ranked(selection, group_by), key=lambda group: not group.key)
            previous = {group.key: group.known_nanos for group in groups.ranked(before, group_by)}
            totals = spend.total(selection), spend.total(before)
            samples = spend.grouped(selection.totals().filter(is_sample=True), "is_sample")
        cents = to_cents([group.cost_nanos for group in found])
        lines = [
            Line(group, each, previous.get(group.key, 0)) for group, each in zip(found, cents, strict=True)
        ]
        return cls(selection, group_by, lines, *totals, sum(sums.cost_nanos for sums in samples))

    @property
    def amount(self) -> Decimal:
        return Decimal(sum(line.cents for line in self.lines)).scaleb(-2)

    def rows(self) -> Iterator[Sequence[object]]:
        """For a CSV file. It has no row for the total, so that a column can be summed."""
        yield ["month", self.group_by, "calls", "unpriced_calls", "cost_usd", "amount_usd"]
        month = f"{self.selection.first:%Y-%m}"
        for line in self.lines:
            key, calls, unpriced, _ = line.group
            yield [month, key, calls, unpriced, money.to_cell(line.group.known_nanos), line.amount]


def to_cents(nanos: Sequence[int]) -> list[int]:
    """Round each up or down so that they add up to their rounded sum. The largest remainders go up."""
    cents = [each // CENT for each in nanos]
    missing = (sum(nanos) + CENT // 2) // CENT - sum(cents)
    for index in sorted(range(len(nanos)), key=lambda index: -(nanos[index] % CENT))[:missing]:
        cents[index] += 1
    return cents
