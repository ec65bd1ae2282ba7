"""Spend in total, by day, and by model, app, purpose or kind of token."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

from django.db.models import QuerySet, Sum
from django.utils import timezone

from costs.models import Period
from costs.models.spend import SUMS
from costs.reports import spellings
from costs.reports.selection import Selection

PACE_DAYS = 7
KINDS = {
    "input": "Input",
    "output": "Output",
    "cache_read": "Cache reads",
    "cache_write": "Cache writes",
    "search": "Web searches",
}


@dataclass(frozen=True)
class Sums:
    """The totals of one `key`, such as a day or a model."""

    key: Any
    calls: int
    unpriced_calls: int
    cost_nanos: int
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    input_nanos: int
    output_nanos: int
    cache_read_nanos: int
    cache_write_nanos: int
    search_nanos: int
    saved_nanos: int

    @property
    def known_nanos(self) -> int | None:
        """The cost, or None where no call has a price: unknown is not zero."""
        return None if 0 < self.calls == self.unpriced_calls else self.cost_nanos

    @property
    def nanos_a_call(self) -> int | None:
        priced = self.calls - self.unpriced_calls
        return self.cost_nanos // priced if priced else None

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def cached_share(self) -> float | None:
        return self.cache_read_tokens / self.prompt_tokens if self.prompt_tokens else None


class Kind(NamedTuple):
    label: str
    tokens: int | None
    nanos: int


class Projection(NamedTuple):
    spent_nanos: int
    nanos: int


def total(selection: Selection) -> Sums:
    sums = selection.totals().aggregate(*(Sum(column) for column in SUMS))
    return Sums(None, *(sums[f"{column}__sum"] or 0 for column in SUMS))


def added(parts: Iterable[Sums]) -> Sums:
    listed = list(parts)
    return Sums(None, *(sum(getattr(part, column) for part in listed) for column in SUMS))


def grouped(rows: QuerySet[Any], column: str) -> list[Sums]:
    rows, column = spellings.groupable(rows, column)
    groups = rows.values_list(column).annotate(*(Sum(name) for name in SUMS))
    # Shards that have not been merged yet can add up to no calls.
    return [sums for row in groups.order_by(column) if (sums := Sums(*row)).calls]


def costs_by_user(rows: QuerySet[Any]) -> QuerySet[Any, Any]:
    """Each user with their `cost`, which reads just an index."""
    costs: QuerySet[Any, Any] = rows.values_list("user_id").annotate(cost=Sum("cost_nanos"))
    return costs


def by_day(selection: Selection) -> list[Sums]:
    return grouped(selection.totals(), "day")


def by(column: str, selection: Selection) -> list[Sums]:
    """By "model", "app", "agent" or "purpose", most expensive first."""
    return sorted(grouped(selection.totals(), column), key=lambda sums: -sums.cost_nanos)


def by_kind(sums: Sums) -> list[Kind]:
    return [
        Kind(label, getattr(sums, f"{kind}_tokens", None), getattr(sums, f"{kind}_nanos"))
        for kind, label in KINDS.items()
    ]


def projection(selection: Selection) -> Projection:
    """This month, if today and each day left cost the mean of the last week's whole days."""
    today = timezone.localdate()
    first, last = Period.MONTH.around(today)
    week_ago = today - timedelta(days=PACE_DAYS)
    costs = {day.key: day.cost_nanos for day in by_day(selection.between(min(first, week_ago), today))}
    so_far = costs.get(today, 0)
    whole_days = min(PACE_DAYS, (today - min(costs, default=today)).days)
    recent = sum(cost for day, cost in costs.items() if week_ago <= day < today)
    pace = recent // whole_days if whole_days else so_far
    spent = sum(cost for day, cost in costs.items() if day >= first)
    return Projection(spent, spent + max(0, pace - so_far) + pace * (last - today).days)
