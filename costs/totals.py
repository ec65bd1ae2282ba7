"""Keeps the totals equal to the sum of their charges.

A writer holds its users' locks, which cover their own totals, and a shard of the totals that users share.
So no writer waits for another's row.
"""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, date
from functools import cache, lru_cache
from operator import add, attrgetter, neg
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet, UniqueConstraint

from costs.models import (
    Charge,
    DailySpend,
    DailyTotal,
    FailedCall,
    PerformanceTotal,
    Tag,
    TaggedSpend,
    TagTotal,
    UtcTotal,
    WeeklySpend,
)
from costs.models.charge import AMOUNTS
from costs.models.performance import measurements
from costs.models.spend import LABELS, Sharded, Total
from ctxkit import locks, upserts

TABLES: list[type[Total]] = [
    DailySpend,
    WeeklySpend,
    TaggedSpend,
    DailyTotal,
    TagTotal,
    PerformanceTotal,
    UtcTotal,
]
SHARED_TABLES: list[type[Sharded]] = [DailyTotal, TagTotal, PerformanceTotal, UtcTotal]
MERGED_AT_ONCE = 500

# From a row's day and `KEY` to its `SUMS`.
Rows = dict[tuple[Any, ...], tuple[int, ...]]

_amounts, _labels = attrgetter(*AMOUNTS), attrgetter(*LABELS)


class Changes:
    """What some calls add to each table."""

    def __init__(self) -> None:
        self.rows: dict[type[Total], Rows] = {table: {} for table in TABLES}
        self.tags: set[tuple[int, str, str]] = set()

    def add(
        self, day: date, user_id: str, labels: tuple[Any, ...], tags: Mapping[str, str], sums: tuple[int, ...]
    ) -> None:
        labels = (*labels, _labels_digest(labels))
        self._add(DailySpend, (day, user_id, *labels), sums)
        self._add(WeeklySpend, (WeeklySpend.start(day), user_id), sums)
        self._add(DailyTotal, (day, *labels), sums)
        if (digest := tag_set(user_id, tags)) is not None:
            self._add(TaggedSpend, (day, digest, user_id, *labels), sums)
            for key, value in tags.items():
                self._add(TagTotal, (day, key, value, *labels), sums)
                self.tags.add((digest, key, value))

    def add_performance(self, call: Charge | FailedCall, sign: int = 1) -> None:
        labels = (call.app, call.model, call.is_sample)
        for measure, bucket, milliseconds in measurements(call):
            key = (call.day, measure, bucket, *labels, _labels_digest(labels))
            self._add(PerformanceTotal, key, (sign, sign * milliseconds))

    def add_utc(self, charge: Charge, sign: int = 1) -> None:
        if not charge.is_sample:
            cost = charge.cost_nanos or 0
            counts = (1, charge.cost_nanos is None, charge.is_partial)
            sums = (*counts, cost, charge.search_nanos, cost * charge.is_priority)
            key = (charge.created_at.astimezone(UTC).date(), charge.model)
            self._add(UtcTotal, key, tuple(sign * each for each in sums))

    def save(self) -> None:
        shard = locks.shard()
        sums = (_upsert(table, rows, shard) for table, rows in self.rows.items())
        upserts.run([*sums, upserts.Upsert(Tag, ["tag_set", "key", "value"], list(self.tags))])

    def _add(self, table: type[Total], key: tuple[Any, ...], sums: tuple[int, ...]) -> None:
        rows = self.rows[table]
        rows[key] = tuple(map(add, rows[key], sums)) if key in rows else sums


def update(added: Sequence[Charge] = (), removed: Sequence[Charge] = ()) -> None:
    changes = Changes()
    for sign, charges in ((1, added), (-1, removed)):
        for charge in charges:
            sums = _sums(charge) if sign > 0 else tuple(map(neg, _sums(charge)))
            changes.add(charge.day, charge.user_id, _labels(charge), charge.tags, sums)
            changes.add_performance(charge, sign)
            changes.add_utc(charge, sign)
    changes.save()
    if removed:
        _delete_emptied(changes)


def update_failures(calls: Sequence[FailedCall], sign: int) -> None:
    changes = Changes()
    for call in calls:
        changes.add_performance(call, sign)
    changes.save()
    if sign < 0:
        _delete_emptied(changes)


def tag_set(user_id: str, tags: Mapping[str, str]) -> int | None:
    return _digest([user_id, sorted(tags.items())]) if tags else None


def merge_shards() -> None:
    """Move every shard into shard 0, so that a total is one row again, or none if it adds up to nothing."""
    for table in SHARED_TABLES:
        unmerged = table._default_manager.filter(shard__gt=0)
        for shard in list(unmerged.values_list("shard", flat=True).distinct()):
            while _merge(table, unmerged.filter(shard=shard), shard) == MERGED_AT_ONCE:
                locks.pause()


def delete_user(user_id: str) -> None:
    """Once a user has no charges, only damaged totals can still name them."""
    Tag.objects.filter(tag_set__in=TaggedSpend.objects.filter(user_id=user_id).values("tag_set")).delete()
    for table in (DailySpend, WeeklySpend, TaggedSpend):
        table.objects.filter(user_id=user_id).delete()


def delete_unused_tags(tag_sets: Collection[int]) -> None:
    in_use = Exists(TaggedSpend.objects.filter(tag_set=OuterRef("tag_set")))
    Tag.objects.filter(~in_use, tag_set__in=tag_sets).delete()


def _merge(table: type[Sharded], unmerged: QuerySet[Any], shard: int) -> int:
    with locks.holding_shards(0, shard):
        found = list(unmerged.values_list("pk", "day", *table.KEY, *table.SUMS)[:MERGED_AT_ONCE])
        rows = {row[1 : -len(table.SUMS)]: row[-len(table.SUMS) :] for row in found}
        table._default_manager.filter(pk__in=[row[0] for row in found]).delete()
        upserts.run([_upsert(table, rows, 0)])
        _delete_empty(table, rows, 0)
    return len(found)


def _delete_emptied(changes: Changes) -> None:
    for table, rows in changes.rows.items():
        _delete_empty(table, rows, locks.shard())
    if changes.tags:
        delete_unused_tags({digest for digest, _, _ in changes.tags})


def _delete_empty(table: type[Total], changed: Rows, shard: int) -> None:
    """Only rows that this transaction has the right to change are matched."""
    if not (keys := [key for key, sums in changed.items() if any(sums)]):
        return
    values = dict(zip(["day", *table.KEY], zip(*keys, strict=True), strict=True))
    # Two columns of the unique index find the rows. In a table that is not shared, one names the owner.
    ours = {f"{name}__in": set(values[name]) for name in _unique(table)[:2]}
    empty = {"shard": shard, **dict.fromkeys(table.SUMS, 0)} if issubclass(table, Sharded) else {"calls": 0}
    table._default_manager.filter(**ours, **empty).delete()


def _upsert(table: type[Total], rows: Rows, shard: int) -> upserts.Upsert:
    where = {"shard": shard} if issubclass(table, Sharded) else {}
    cells = [(str(day), *key, *where.values(), *sums) for (day, *key), sums in rows.items() if any(sums)]
    return upserts.Upsert(table, ["day", *table.KEY, *where, *table.SUMS], cells, _add_on_conflict(table))


@cache
def _add_on_conflict(table: type[Total]) -> str:
    name = table._meta.db_table
    additions = ", ".join(f"{column} = {name}.{column} + excluded.{column}" for column in table.SUMS)
    return f"({', '.join(_unique(table))}) DO UPDATE SET {additions}"


def _unique(table: type[Total]) -> list[str]:
    [constraint] = table._meta.constraints
    assert isinstance(constraint, UniqueConstraint)
    return list(constraint.fields)


def _sums(charge: Charge) -> tuple[int, ...]:
    return (1, int(charge.cost_nanos is None), charge.cost_nanos or 0, *_amounts(charge))


@lru_cache(maxsize=256)
def _labels_digest(labels: tuple[Any, ...]) -> int:
    return _digest(labels)


def _digest(value: object) -> int:
    """It is stored, so it must never change."""
    return int.from_bytes(hashlib.blake2b(json.dumps(value).encode(), digest_size=8).digest(), signed=True)
