"""Keeps the daily totals equal to the sum of their charges. Callers hold the ledger's lock."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from django.db import connection

from costs.models import Charge, DailySpend, DailyTotal
from costs.models.charge import AMOUNTS
from costs.models.spend import SUMS, Spend

TABLES: list[type[Spend]] = [DailySpend, DailyTotal]

_amounts = attrgetter(*AMOUNTS)


def add(charges: Sequence[Charge]) -> None:
    for table in TABLES:
        _shift(table, charges, +1)


def subtract(charges: Sequence[Charge]) -> None:
    for table in TABLES:
        _shift(table, charges, -1)
    days = {charge.day for charge in charges}
    users = {charge.user_id for charge in charges}
    DailySpend.objects.filter(user_id__in=users, day__in=days, calls=0).delete()
    DailyTotal.objects.filter(day__in=days, calls=0).delete()


def _shift(table: type[Spend], charges: Sequence[Charge], sign: int) -> None:
    groups = defaultdict(list)
    key_of = attrgetter(*table.KEY)
    for charge in charges:
        cost = charge.cost_nanos
        groups[key_of(charge)].append((1, cost is None, cost or 0, *_amounts(charge)))
    rows = [
        (*key, *(sign * sum(column) for column in zip(*group, strict=True))) for key, group in groups.items()
    ]
    increase(table, rows)


def increase(table: type[Spend], rows: Sequence[tuple[Any, ...]]) -> None:
    """Each row is the table's key, then what to add to each of its sums."""
    # The ORM's upsert can only overwrite a column, not add to it.
    name, columns = table._meta.db_table, [*table.KEY, *SUMS]
    additions = ", ".join(f"{column} = {name}.{column} + excluded.{column}" for column in SUMS)
    with connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {name} ({', '.join(columns)}) VALUES ({', '.join(['%s'] * len(columns))}) "
            f"ON CONFLICT ({', '.join(table.KEY)}) DO UPDATE SET {additions}",
            rows,
        )
