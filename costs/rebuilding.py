"""Checks the totals against the charges, and rebuilds them.

A check holds up no writer. A wrong day is rebuilt in one transaction, so stopping halfway does no harm.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from django.db.models import Count, Max, Min, Q, QuerySet, Sum
from django.utils import timezone

from costs import ledger, totals
from costs.alerts import thresholds
from costs.models import Charge, FailedCall, Tag, TaggedSpend, WeeklySpend
from costs.models.charge import AMOUNTS
from costs.models.spend import LABELS, Total
from ctxkit import locks

DAILY_TABLES = [table for table in totals.TABLES if table is not WeeklySpend]
CALL_TABLES: list[type[Charge | FailedCall]] = [Charge, FailedCall]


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
    ends = Charge.objects.values_list("day").annotate(Min("created_at"), Max("created_at"))
    daily = {day for local, *times in ends for day in (local, *(at.astimezone(UTC).date() for at in times))}
    daily = daily.union(_days_of(FailedCall), *map(_days_of, DAILY_TABLES))
    return sorted(daily | (_days_of(WeeklySpend) - {WeeklySpend.start(day) for day in daily}))


def check(day: date) -> Discrepancy | None:
    with locks.snapshot():
        right, tables = _summed(day), _complete_on(day)
        wrong = len(right.tags ^ _stored_tags(right)) + len(_with_wrong_tag_set(day))
        for table in tables:
            summed, stored = _week(day) if table is WeeklySpend else right.rows[table], _stored(table, day)
            wrong += sum(summed.get(key) != stored.get(key) for key in summed.keys() | stored.keys())
        misdated = sum(_misdated(table, day).count() for table in CALL_TABLES)
    return Discrepancy(day, misdated, wrong) if misdated or wrong else None


def rebuild(day: date) -> Discrepancy | None:
    """Repair this day's totals, and return what was wrong. No charge's cost changes."""
    if discrepancy := check(day):
        with ledger.locked():
            for charge_id, tag_set in _with_wrong_tag_set(day).items():
                Charge.objects.filter(pk=charge_id).update(tag_set=tag_set)
            moved_to = {other for table in CALL_TABLES for other in _redate(table, day)}
            for touched in {day, *moved_to}:
                _replace(touched, totals.TABLES if moved_to else _complete_on(day))
        locks.pause()
    return discrepancy


def recheck_budgets() -> None:
    """Raise the alerts for thresholds that the rebuilt totals reach and the old ones did not."""
    thresholds.mark_all_due()
    thresholds.check_pending()


def _complete_on(day: date) -> list[type[Total]]:
    """The tables whose row for this day holds no later charge, so that each week is read once."""
    following = Charge.objects.filter(day__gt=day).aggregate(first=Min("day"))["first"]
    return [table for table in totals.TABLES if not following or following > table.span(day)[1]]


def _days_of(table: type[Charge | FailedCall | Total]) -> set[date]:
    return set(table._default_manager.values_list("day", flat=True).distinct())


def _misdated(table: type[Charge | FailedCall], day: date) -> QuerySet[Any]:
    start, end = (
        datetime.combine(each, time.min, timezone.get_current_timezone())
        for each in (day, day + timedelta(days=1))
    )
    return table.objects.filter(Q(created_at__lt=start) | Q(created_at__gte=end), day=day)


def _redate(table: type[Charge | FailedCall], day: date) -> set[date]:
    moves = defaultdict(list)
    for pk, created_at in _misdated(table, day).values_list("pk", "created_at"):
        moves[timezone.localdate(created_at)].append(pk)
    for right_day, ids in moves.items():
        for some in _batches(ids):
            table.objects.filter(pk__in=some).update(day=right_day)
    return set(moves)


def _replace(day: date, tables: list[type[Total]]) -> None:
    right = _summed(day)
    right.rows[WeeklySpend] = _week(day) if WeeklySpend in tables else {}
    old_sets = set(TaggedSpend.objects.filter(day=day).values_list("tag_set", flat=True))
    for table in tables:
        _rows(table, day).delete()
    for some in _batches(list({tag_set for tag_set, _, _ in right.tags})):
        Tag.objects.filter(tag_set__in=some).delete()
    right.save()
    for some in _batches(list(old_sets)):
        totals.delete_unused_tags(some)


def _summed(day: date) -> totals.Changes:
    changes, columns = totals.Changes(), ["user_id", *LABELS, "tags"]
    for row in _sums(Charge.objects.filter(day=day), columns):
        user_id, *labels, tags = row[: len(columns)]
        changes.add(day, user_id, tuple(labels), tags, row[len(columns) :])
    for calls in (Charge.objects.defer("usage", "lines", "tags"), FailedCall.objects.all()):
        for call in calls.filter(day=day).iterator():
            changes.add_performance(call)
    for charge in _of_utc_day(day).defer("usage", "lines", "tags").iterator():
        changes.add_utc(charge)
    return changes


def _of_utc_day(day: date) -> QuerySet[Charge]:
    start, one_day = datetime.combine(day, time.min, UTC), timedelta(days=1)
    nearby = Charge.objects.filter(day__in=[day - one_day, day, day + one_day])
    return nearby.filter(created_at__gte=start, created_at__lt=start + one_day)


def _week(day: date) -> totals.Rows:
    rows = _sums(Charge.objects.filter(day__range=WeeklySpend.span(day)), ["user_id"])
    return {(WeeklySpend.start(day), user_id): tuple(sums) for user_id, *sums in rows}


def _sums(charges: QuerySet[Charge], columns: list[str]) -> QuerySet[Any, tuple[Any, ...]]:
    return charges.values_list(*columns).annotate(
        all=Count("pk"),
        unpriced=Count("pk", filter=Q(cost_nanos=None)),
        **{f"sum_{column}": Sum(column, default=0) for column in ["cost_nanos", *AMOUNTS]},
    )


def _stored(table: type[Total], day: date) -> totals.Rows:
    """Shards are added up, and those that cancel out are no total."""
    rows = _rows(table, day).values_list("day", *table.KEY).annotate(*(Sum(name) for name in table.SUMS))
    return {row[: -len(table.SUMS)]: sums for row in rows if any(sums := row[-len(table.SUMS) :])}


def _stored_tags(right: totals.Changes) -> set[tuple[int, str, str]]:
    return {
        row
        for some in _batches(list({tag_set for tag_set, _, _ in right.tags}))
        for row in Tag.objects.filter(tag_set__in=some).values_list("tag_set", "key", "value")
    }


def _with_wrong_tag_set(day: date) -> dict[int, int | None]:
    """The right digest for each charge whose user or tags were changed in SQL."""
    tagged = Charge.objects.filter(~Q(tags={}) | Q(tag_set__isnull=False), day=day)
    return {
        pk: right
        for pk, user_id, tags, stored in tagged.values_list("pk", "user_id", "tags", "tag_set")
        if (right := totals.tag_set(user_id, tags)) != stored
    }


def _rows(table: type[Total], day: date) -> QuerySet[Total]:
    return table._default_manager.filter(day__range=table.span(day))


def _batches(ids: list[int]) -> Iterator[Sequence[int]]:
    return (ids[start : start + ledger.BATCH] for start in range(0, len(ids), ledger.BATCH))
