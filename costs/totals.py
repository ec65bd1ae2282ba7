"""Keeps the totals equal to the sum of their charges. Callers hold the ledger's lock."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from django.db import connection
from django.db.models import Sum
from django.db.models.functions import TruncWeek

from costs.models import Charge, DailySpend, DailyTotal, WeeklySpend
from costs.models.charge import AMOUNTS
from costs.models.spend import SUMS, Spend

TABLES: list[type[Spend]] = [DailySpend, DailyTotal, WeeklySpend]

_amounts = attrgetter(*AMOUNTS)


def add(charges: Sequence[Charge]) -> None:
    for table in TABLES:
        _apply(table, charges, +1)


def subtract(charges: Sequence[Charge]) -> None:
    for table in TABLES:
        _apply(table, charges, -1)
    days = {charge.day for charge in charges}
    users = {charge.user_id for charge in charges}
    DailySpend.objects.filter(user_id__in=users, day__in=days, calls=0).delete()
    DailyTotal.objects.filter(day__in=days, calls=0).delete()
    WeeklySpend.objects.filter(user_id__in=users, calls=0).delete()


def recount_weeks(user_ids: Sequence[str]) -> None:
    """Rebuild these users' weekly totals, after daily rows have moved from one of them to another."""
    WeeklySpend.objects.filter(user_id__in=user_ids).delete()
    weeks = DailySpend.objects.filter(user_id__in=user_ids).values_list(TruncWeek("day"), "user_id")
    increase(WeeklySpend, list(weeks.annotate(*(Sum(column) for column in SUMS))))


def _apply(table: type[Spend], charges: Sequence[Charge], sign: int) -> None:
    groups = defaultdict(list)
    for charge in charges:
        cost = charge.cost_nanos
        key = (table.start(charge.day), *(getattr(charge, column) for column in table.KEY))
        groups[key].append((1, cost is None, cost or 0, *_amounts(charge)))
    rows = [
        (*key, *(sign * sum(column) for column in zip(*group, strict=True))) for key, group in groups.items()
    ]
    increase(table, rows)


def increase(table: type[Spend], rows: Sequence[tuple[Any, ...]]) -> None:
    """Each row is a day, the table's key, then what to add to each of its sums."""
    # The ORM's upsert can only overwrite a column, not add to it.
    name, columns = table._meta.db_table, ["day", *table.KEY, *SUMS]
    additions = ", ".join(f"{column} = {name}.{column} + excluded.{column}" for column in SUMS)
    with connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {name} ({', '.join(columns)}) VALUES ({', '.join(['%s'] * len(columns))}) "
            f"ON CONFLICT (day, {', '.join(table.KEY)}) DO UPDATE SET {additions}",
            rows,
        )
