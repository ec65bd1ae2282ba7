"""Checks the totals against the charges, and rebuilds them.

Each day is one transaction, so calls are still recorded meanwhile, and stopping halfway does no harm.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

from django.db.models import Count, Min, Q, QuerySet, Sum
from django.utils import timezone

from costs import ledger, totals
from costs.alerts import thresholds
from costs.models import Charge, DailySpend, DailyTotal, WeeklySpend
from costs.models.charge import AMOUNTS
from costs.models.spend import SUMS, Spend

Rows = dict[tuple[Any, ...], tuple[int, ...]]


@dataclass(frozen=True)
class Discrepancy:
    day: date
    misdated: int
    """Charges that belong to another day in the current time zone."""
    wrong_totals: int

    def __str__(self) -> str:
        counts = {"charges of another day": self.misdated, "wrong totals": self.wrong_totals}
        return f"{self.day}: " + ", ".join(f"{name}: {count:,}" for name, count in counts.items() if count)


def days() -> list[date]:
    """The days with a charge or a total. A week that has no such day is listed as its Monday."""
    daily = _days_of(Charge) | _days_of(DailySpend) | _days_of(DailyTotal)
    return sorted(daily | (_days_of(WeeklySpend) - {WeeklySpend.start(day) for day in daily}))


def check(day: date) -> Discrepancy | None:
    with ledger.locked():
        wrong = 0
        for table in _complete_on(day):
            right, stored = _summed(table, day), _stored(table, day)
            wrong += sum(right.get(key) != stored.get(key) for key in right.keys() | stored.keys())
        misdated = _misdated(day).count()
    return Discrepancy(day, misdated, wrong) if misdated or wrong else None


def rebuild(day: date) -> Discrepancy | None:
    """Repair this day's totals, and return what was wrong. No charge's cost changes."""
    with ledger.locked():
        if fault := check(day):
            moved_to = _redate(day)
            for table in totals.TABLES if moved_to else _complete_on(day):
                for touched in {day, *moved_to}:
                    _replace(table, touched)
    return fault


def recheck_budgets() -> None:
    """Raise the alerts for thresholds that the rebuilt totals reach and the old ones did not."""
    thresholds.check_budgets()


def _complete_on(day: date) -> list[type[Spend]]:
    """The tables whose row for this day holds no later charge, so that each week is read once."""
    following = Charge.objects.filter(day__gt=day).aggregate(first=Min("day"))["first"]
    return [table for table in totals.TABLES if not following or following > table.span(day)[1]]


def _days_of(table: type[Charge | Spend]) -> set[date]:
    return set(table._default_manager.values_list("day", flat=True).distinct())


def _misdated(day: date) -> QuerySet[Charge]:
    start, end = (
        datetime.combine(each, time.min, timezone.get_current_timezone())
        for each in (day, day + timedelta(days=1))
    )
    return Charge.objects.filter(Q(created_at__lt=start) | Q(created_at__gte=end), day=day)


def _redate(day: date) -> set[date]:
    moves = defaultdict(list)
    for pk, created_at in _misdated(day).values_list("pk", "created_at"):
        moves[timezone.localdate(created_at)].append(pk)
    for right_day, ids in moves.items():
        for start in range(0, len(ids), ledger.BATCH):
            Charge.objects.filter(pk__in=ids[start : start + ledger.BATCH]).update(day=right_day)
    return set(moves)


def _replace(table: type[Spend], day: date) -> None:
    right = _summed(table, day)
    _rows(table, day).delete()
    totals.increase(table, [(table.start(day), *key, *sums) for key, sums in right.items()])


def _summed(table: type[Spend], day: date) -> Rows:
    rows = (
        Charge.objects.filter(day__range=table.span(day))
        .values_list(*table.KEY)
        .annotate(
            all=Count("pk"),
            unpriced=Count("pk", filter=Q(cost_nanos=None)),
            **{f"sum_{column}": Sum(column, default=0) for column in ["cost_nanos", *AMOUNTS]},
        )
    )
    return _by_key(table, rows)


def _stored(table: type[Spend], day: date) -> Rows:
    return _by_key(table, _rows(table, day).values_list(*table.KEY, *SUMS))


def _rows(table: type[Spend], day: date) -> QuerySet[Spend]:
    return table._default_manager.filter(day__range=table.span(day))


def _by_key(table: type[Spend], rows: QuerySet[Any, tuple[Any, ...]]) -> Rows:
    return {row[: len(table.KEY)]: row[len(table.KEY) :] for row in rows}
