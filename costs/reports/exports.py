"""Rows for CSV files, read as they are written out."""

import json
from collections.abc import Iterable, Iterator, Sequence

from django.db.models import QuerySet, Sum
from django.utils import timezone

from costs.models import Charge
from costs.reports.groups import Group
from costs.reports.selection import Selection
from ctxkit import money

TOKENS = ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"]

# New columns go at the end, since programs may read these files by position.


def daily_rows(selection: Selection) -> Iterator[Sequence[object]]:
    labels, sums = (
        ["day", "user_id", "app", "model", "purpose", "is_sample"],
        [*TOKENS, "calls", "unpriced_calls"],
    )
    yield [*labels, *sums, "cost_usd", "agent"]
    rows = (
        selection.per_user()
        .values_list("agent", *labels)
        .annotate(*(Sum(name) for name in [*sums, "cost_nanos"]))
    )
    for agent, *cells, calls, unpriced, cost in rows.order_by(*labels, "agent").iterator():
        yield [*cells, calls, unpriced, money.to_cell(None if calls == unpriced else cost), agent]


def call_rows(charges: QuerySet[Charge]) -> Iterator[Sequence[object]]:
    columns = ["key", "user_id", "app", "model", "purpose", "conversation_id", "is_partial", "is_sample"]
    yield ["time", *columns, *TOKENS, "cost_usd", "agent", "tags"]
    rows = charges.values_list("created_at", *columns, *TOKENS, "cost_nanos", "agent", "tags")
    for at, *cells, cost, agent, tags in rows.order_by("day", "created_at").iterator():
        as_json = json.dumps(tags, ensure_ascii=False, sort_keys=True)
        yield [timezone.localtime(at).isoformat(), *cells, money.to_cell(cost), agent, as_json]


def group_rows(group_by: str, groups: Iterable[Group]) -> Iterator[Sequence[object]]:
    yield [group_by, "calls", "unpriced_calls", "cost_usd"]
    for group in groups:
        yield [group.key, group.calls, group.unpriced_calls, money.to_cell(group.known_nanos)]
