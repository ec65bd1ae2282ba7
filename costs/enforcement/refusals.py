"""The log of calls that budgets stopped, or sent to a cheaper model."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from typing import Any

from django.db import connection
from django.utils import timezone

from costs.enforcement.decisions import Decision, PlannedCall, Reason
from costs.enforcement.reservations import digest
from costs.models import Refusal
from ctxkit import slices, upserts
from ctxkit.inputs import MAX_ID_LENGTH, clean_text

KEPT_DAYS = 90
_COUNTING = "(digest) DO UPDATE SET calls = costs_refusal.calls + excluded.calls"


def log(decided: Iterable[tuple[PlannedCall, Decision]], route: str = Refusal.Route.GATEWAY) -> None:
    """A bot that retries in a loop adds to one row a minute."""
    rows: dict[int, dict[str, Any]] = {}
    for call, decision in decided:
        if decision.reason:
            row = _row(call, decision, route)
            rows.setdefault(row["digest"], row)["calls"] += 1
    if rows:
        columns = list(next(iter(rows.values())))
        upserts.run(
            [upserts.Upsert(Refusal, columns, [list(row.values()) for row in rows.values()], _COUNTING)]
        )


def delete_before(day: date) -> int:
    old = Refusal.objects.filter(day__lt=day)
    if count := old.count():
        slices.delete(old)
    return count


def delete_old() -> None:
    delete_before(timezone.localdate() - timedelta(days=KEPT_DAYS))


def _row(call: PlannedCall, decision: Decision, route: str) -> dict[str, Any]:
    status, budget, reason = decision.status, decision.budget, decision.reason
    use = status.most_used if status and reason not in (Reason.TOO_FAST, Reason.UNPRICED) else None
    model = decision.model if reason == Reason.UNPRICED else call.model
    alike = {
        "route": str(route),
        "user_id": (status and status.spender.user_id) or call.user_id,
        "app": call.app,
        "model": clean_text(model[:MAX_ID_LENGTH]),
        "reason": str(reason),
        "scope": budget.scope if budget else "",
        "tag_key": status.spender.tag_key if status else "",
        "tag_value": status.spender.tag_value if status else "",
        "period": str(status.period) if status and use else "",
        "limit_nanos": use.limit if use else None,
        "calls_per_minute": budget.calls_per_minute if budget and reason == Reason.TOO_FAST else None,
        "fallback_model": decision.model if reason == Reason.FELL_BACK else "",
    }
    at = datetime.fromtimestamp(call.started, UTC)
    return alike | {
        "digest": digest(str(call.started // 60), *map(str, alike.values())),
        "created_at": str(connection.ops.adapt_datetimefield_value(at)),
        "day": str(timezone.localdate(at)),
        "spent_nanos": use.spent if use else None,
        "calls": 0,
    }
