"""Decides whether the invoice has a gap that no alert has told of."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from django.db.models import Min
from django.utils import timezone

from costs.invoice import comparison, gaps
from costs.invoice.gaps import Gap
from costs.models import InvoiceDay, UtcTotal
from ctxadmin.monitoring.explaining import Explanation
from ctxkit import money

NEWS_FOR = timedelta(days=45)  # Last month's invoice is news, and an older one is history.
LOOKS_BACK = timedelta(days=366)
LEAST_SHARE = 0.02
WIDENS_BY = 3
# These move an amount to another day or model, and leave the total as it is.
HARMLESS = ("other_day", "other_model")


class Day(NamedTuple):
    day: date
    billed: int
    recorded: int
    gaps: list[Gap]

    @property
    def gap(self) -> int:
        return sum(abs(gap.nanos) for gap in self.gaps)

    @property
    def main_gap(self) -> Gap:
        return max(self.gaps, key=lambda gap: abs(gap.nanos))

    @property
    def is_off(self) -> bool:
        return bool(self.gaps) and self.gap >= LEAST_SHARE * max(self.billed, self.recorded)


def find(told: Sequence[tuple[date, date]], least_cost: int) -> tuple[date, Explanation] | None:
    """The last day and the words for all new gaps together. `told` has each alert's first and last day."""
    now = timezone.now()
    if not InvoiceDay.objects.filter(read_at__gt=now - timedelta(days=2)).exists():
        return None
    new = [
        day
        for run in _runs(_days(now.date() - LOOKS_BACK, now.date()), least_cost)
        if run[-1].day >= now.date() - NEWS_FOR
        and sum(day.gap for day in run) >= least_cost
        and not any(first <= run[-1].day and run[0].day <= last for first, last in told)
        for day in run
    ]
    return (new[-1].day, _explain(new)) if new else None


def _days(first: date, last: date) -> list[Day]:
    """The whole days that have been read since recording began."""
    began = UtcTotal.objects.filter(calls__gt=0).aggregate(day=Min("day"))["day"]
    if began is None or (first := max(first, began + timedelta(days=1))) > last:
        return []
    rows, found, unsettled = defaultdict(list), defaultdict(list), set()
    for row in comparison.compare(first, last).rows:
        if row.is_final:
            rows[row.day].append(row)
    for gap in gaps.between(first, last):
        if not gap.is_settled:
            unsettled.add(gap.day)
        elif gap.reasons[0].kind not in HARMLESS:
            found[gap.day].append(gap)
    return [
        Day(day, sum(row.billed_nanos for row in own), sum(row.recorded_nanos for row in own), found[day])
        for day, own in rows.items()
        if found[day] or day not in unsettled
    ]


def _runs(days: Sequence[Day], least_cost: int) -> Iterator[list[Day]]:
    """Days that are off, for as long as it is one gap: until a week matches, or it widens much.

    A weekend on which nobody used the other key ends nothing.
    """
    run: list[Day] = []
    for day in (each for each in days if each.is_off):
        if run and _is_another(run, day, least_cost):
            yield run
            run = []
        run.append(day)
    if run:
        yield run


def _is_another(run: Sequence[Day], day: Day, least_cost: int) -> bool:
    if day.day - run[-1].day > timedelta(days=7):
        return True
    has_new_reason = day.main_gap.reasons[0].kind not in {each.main_gap.reasons[0].kind for each in run}
    has_widened = len(run) > 2 and day.gap >= WIDENS_BY * max(each.gap for each in run)
    return day.gap >= least_cost and (has_new_reason or has_widened)


def _explain(days: Sequence[Day]) -> Explanation:
    first, last = days[0].day, days[-1].day
    billed, recorded = sum(day.billed for day in days), sum(day.recorded for day in days)
    largest = max((day.main_gap for day in days), key=lambda gap: abs(gap.nanos))
    when = f"on {last:%b} {last.day}"
    if len(days) > 1:
        when = f"on {len(days)} days from {first:%b} {first.day} to {last:%b} {last.day}"
    return Explanation(
        f"Invoice gap: {money.display(billed)} billed, {money.display(recorded)} recorded",
        f"Anthropic billed {money.display(billed)} {when} (UTC), "
        f"and ctxadmin recorded {money.display(recorded)}.",
        f"The largest gap is {largest.sentence}",
        comparison.url(first, last),
        {
            "from": first.isoformat(),
            "to": last.isoformat(),
            "billed_usd": money.exact(billed),
            "recorded_usd": money.exact(recorded),
        },
    )
