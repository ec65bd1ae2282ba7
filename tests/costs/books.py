"""Short ways to put things in the ledger."""

import uuid
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, timedelta
from decimal import Decimal
from threading import Barrier

from django.db import connection
from django.utils import timezone

from costs import ledger, limits, totals
from costs.models import (
    Budget,
    Charge,
    DailySpend,
    DailyTotal,
    Tag,
    TaggedSpend,
    TagTotal,
    UtcTotal,
    WeeklySpend,
)
from costs.models.charge import AMOUNTS
from costs.models.spend import SUMS
from ctxkit.money import to_nanos

MODEL = "claude-haiku-4-5"  # A dollar for a million input tokens.


def charge(dollars="1", user_id="ada", days_ago=0, **fields):
    defaults = {
        "key": f"msg_{uuid.uuid4().hex}",
        "model": MODEL,
        "usage": {"input_tokens": int(Decimal(dollars) * 10**6), "output_tokens": 0},
        "created_at": timezone.now() - timedelta(days=days_ago),
    }
    return Charge(user_id=user_id, **defaults | fields)


def spend(*arguments, **fields):
    return ledger.record([charge(*arguments, **fields)])[0].charge


def set_budget(daily=None, monthly=None, user_id="", scope=None, **fields):
    budget = Budget(
        scope=scope or ("user" if user_id else "default"),
        user_id=user_id,
        daily_nanos=None if daily is None else to_nanos(daily),
        monthly_nanos=None if monthly is None else to_nanos(monthly),
        **fields,
    )
    limits.save(budget)
    return budget


def assert_balanced():
    """Adds the charges up in plain Python, with none of the ledger's own code."""
    totals.merge_shards()
    charges = list(Charge.objects.values())
    for row in charges:
        assert row["day"] == timezone.localdate(row["created_at"])
    monday = lambda day: date.fromisocalendar(*day.isocalendar()[:2], 1)  # noqa: E731
    parts = {
        DailySpend: charges,
        DailyTotal: charges,
        WeeklySpend: [row | {"day": monday(row["day"])} for row in charges],
        TaggedSpend: [row for row in charges if row["tags"]],
        TagTotal: [
            row | {"key": key, "value": value} for row in charges for key, value in row["tags"].items()
        ],
    }
    for table, rows in parts.items():
        key, right = [name for name in ["day", *table.KEY] if name != "labels_digest"], defaultdict(Counter)
        for row in rows:
            sums = right[tuple(row[column] for column in key)]
            sums.update({column: row[column] for column in AMOUNTS})
            sums.update(calls=1, unpriced_calls=row["cost_nanos"] is None, cost_nanos=row["cost_nanos"] or 0)
        stored = {
            tuple(row[column] for column in key): {column: row[column] for column in SUMS}
            for row in table.objects.values()
        }
        assert stored == {whose: dict(sums) for whose, sums in right.items()}
        assert table.objects.count() == len(right)
    by_utc_day = Counter()
    for row in charges:
        by_utc_day[row["created_at"].astimezone(UTC).date(), row["model"]] += not row["is_sample"] and (
            row["cost_nanos"] or 0
        )
    assert {
        (each.day, each.model): each.cost_nanos for each in UtcTotal.objects.exclude(cost_nanos=0)
    } == +by_utc_day
    tags = {(row["tag_set"], *tag) for row in charges for tag in row["tags"].items()}
    assert set(Tag.objects.values_list("tag_set", "key", "value")) == tags


def at_once(threads, work):
    """Run `work(number)` in threads that start together, each with its own connection."""
    barrier = Barrier(threads)

    def run(number):
        barrier.wait()
        try:
            return work(number)
        finally:
            connection.close()

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(run, range(threads)))
