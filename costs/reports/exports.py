"""Rows for CSV files, read as they are written out."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from django.db.models import QuerySet
from django.utils import timezone

from costs.models import Charge
from costs.reports.selection import Selection
from ctxkit import money

TOKENS = ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"]


def daily_rows(selection: Selection) -> Iterator[Sequence[object]]:
    columns = ["day", "user_id", "app", "model", "purpose", "is_sample", *TOKENS, "calls", "unpriced_calls"]
    yield [*columns, "cost_usd"]
    rows = selection.per_user().order_by(*columns[:6]).values_list(*columns, "cost_nanos")
    for *cells, calls, unpriced, cost in rows.iterator():
        yield [*cells, calls, unpriced, _dollars(None if calls == unpriced else cost)]


def call_rows(charges: QuerySet[Charge]) -> Iterator[Sequence[object]]:
    columns = ["key", "user_id", "app", "model", "purpose", "conversation_id", "is_partial", "is_sample"]
    yield ["time", *columns, *TOKENS, "cost_usd"]
    rows = charges.order_by("day", "created_at").values_list("created_at", *columns, *TOKENS, "cost_nanos")
    for at, *cells, cost in rows.iterator():
        yield [timezone.localtime(at).isoformat(), *cells, _dollars(cost)]


def _dollars(nanos: int | None) -> Decimal | None:
    return None if nanos is None else money.to_dollars(nanos).normalize()
