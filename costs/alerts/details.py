"""The lists in an alert's mail. They hold ids and amounts, and nothing that was said."""

from typing import Any

from django.db.models import QuerySet

from costs.budgets import toward_installation, toward_users
from costs.models import Alert, Charge, DailySpend, Period
from costs.reports import ranking, spend, users
from costs.reports.selection import Selection

LISTED = 5

Rows = list[dict[str, Any]]


def selection_of(alert: Alert) -> Selection:
    return Selection(*Period(alert.period).around(alert.starts_on), alert.user_id or None)


def gather(alert: Alert) -> dict[str, Rows]:
    selection = selection_of(alert)
    match alert.kind:
        case Alert.Kind.USER:
            return {"conversations": _conversations(selection.charges().filter(toward_users()))}
        case Alert.Kind.INSTALLATION:
            dearest = _users(selection.per_user().filter(toward_installation()))
            theirs = selection.charges().filter(user_id__in=[row["user_id"] for row in dearest])
            return {"users": dearest, "conversations": _conversations(theirs.filter(toward_installation()))}
        case Alert.Kind.DAILY:
            return _day(selection)
    return {}


def _day(selection: Selection) -> dict[str, Rows]:
    samples = set(selection.per_user().filter(is_sample=True).values_list("user_id", flat=True))
    over = [
        {"user_id": strain.user_id, "nanos": strain.meter.spent, "limit_nanos": strain.meter.limit}
        for strain in users.near_or_over(selection.last)
        if strain.meter.is_reached and strain.user_id not in samples
    ]
    models = spend.grouped(selection.totals().filter(is_sample=False), "model")
    return {
        "over": over[: 4 * LISTED],
        "users": _users(selection.per_user().filter(is_sample=False)),
        "models": [
            {"model": sums.key, "nanos": sums.known_nanos, "unpriced_calls": sums.unpriced_calls}
            for sums in sorted(models, key=lambda sums: -sums.cost_nanos)
        ],
    }


def _users(rows: QuerySet[DailySpend]) -> Rows:
    return [
        {"user_id": sums.key, "nanos": sums.known_nanos, "unpriced_calls": sums.unpriced_calls}
        for sums in ranking.among(rows, LISTED)
    ]


def _conversations(charges: QuerySet[Charge]) -> Rows:
    return [
        {name: row[name] for name in ("user_id", "nanos", "calls", "unpriced_calls")}
        | {"conversation_id": row["conversation_id"] and str(row["conversation_id"])}
        for row in users.dearest_conversations(charges, LISTED)
    ]
