"""Recorded against billed, by UTC day and model."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta

from django.db.models import Sum
from django.urls import reverse

from costs.invoice.billed import WEB_SEARCH, line_name
from costs.models import InvoiceDay, InvoiceLine, UtcTotal
from costs.pricing import names
from ctxkit import locks, money

CENT = money.to_nanos("0.01")
TOLERATED_SHARE = 200  # One part in this many.
SETTLES_AFTER = timedelta(hours=1)  # From the end of a day, for its last calls to reach the bill.


@dataclass
class Row:
    """One model on one day that has been read."""

    source: InvoiceDay
    model: str
    line: InvoiceLine = field(default_factory=lambda: InvoiceLine(cost_nanos=0))
    recorded_nanos: int = 0
    calls: int = 0
    unpriced_calls: int = 0
    partial_calls: int = 0
    priority_nanos: int = 0
    recorded_as: str = ""
    """The name that finds its calls."""

    @property
    def day(self) -> date:
        return self.source.day

    @property
    def billed_nanos(self) -> int:
        return self.line.cost_nanos

    @property
    def known_nanos(self) -> int | None:
        """What was recorded, or None where no call has a price."""
        return None if 0 < self.calls == self.unpriced_calls else self.recorded_nanos

    @property
    def gap_nanos(self) -> int:
        """Above zero where more was billed than recorded."""
        return self.billed_nanos - self.recorded_nanos

    @property
    def rounding(self) -> int:
        """The most that rounding can account for."""
        return max(CENT, self.line.rounded_rows * CENT // 2)

    @property
    def tolerance(self) -> int:
        return max(self.rounding, abs(self.billed_nanos) // TOLERATED_SHARE)

    @property
    def matches(self) -> bool:
        return abs(self.gap_nanos) <= self.tolerance

    @property
    def is_final(self) -> bool:
        """Whether the day was over when its bill was read."""
        return self.source.read_at - SETTLES_AFTER - timedelta(days=1) >= datetime.combine(
            self.day, time.min, UTC
        )


@dataclass(frozen=True)
class Reconciliation:
    days: list[date]
    """Those that have been read. What the others cost is not known, so they have no rows."""
    rows: list[Row]
    elsewhere: Counter[str]
    """What was recorded on those days for each model that another company bills."""

    @property
    def billed_nanos(self) -> int:
        return sum(row.billed_nanos for row in self.rows)

    @property
    def recorded_nanos(self) -> int:
        return sum(row.recorded_nanos for row in self.rows)

    @property
    def gap_nanos(self) -> int:
        return self.billed_nanos - self.recorded_nanos

    @property
    def unpriced_calls(self) -> int:
        return sum(row.unpriced_calls for row in self.rows)


def compare(first: date = date.min, last: date = date.max) -> Reconciliation:
    with locks.snapshot():
        days = {each.pk: each for each in InvoiceDay.objects.filter(day__range=(first, last)).order_by("day")}
        lines = list(InvoiceLine.objects.filter(day__day__range=(first, last)))
        totals = UtcTotal.objects.filter(day__range=(first, last)).values_list("day", "model")
        recorded = list(totals.annotate(*(Sum(name) for name in UtcTotal.SUMS)))
    rows = {(days[line.day_id].day, line.model): Row(days[line.day_id], line.model, line) for line in lines}
    read, elsewhere = {each.day: each for each in days.values()}, Counter[str]()
    for day, model, calls, unpriced, partial, cost, searches, priority in recorded:
        if day not in read or not calls:
            continue
        if not names.is_billed_by_anthropic(model):
            elsewhere[model] += cost
            continue
        name = line_name(model)
        row = rows.setdefault((day, name), Row(read[day], name))
        row.recorded_as = names.parse(model).plain
        row.recorded_nanos += cost - searches
        row.calls += calls
        row.unpriced_calls += unpriced
        row.partial_calls += partial
        row.priority_nanos += priority
        if searches:
            rows.setdefault((day, WEB_SEARCH), Row(read[day], WEB_SEARCH)).recorded_nanos += searches
    return Reconciliation(list(read), [rows[key] for key in sorted(rows)], elsewhere)


def url(first: date, last: date) -> str:
    return reverse("costs:invoice", query={"from": first, "to": last})
