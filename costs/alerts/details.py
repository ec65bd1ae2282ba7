"""The lists in an alert's mail. They hold ids and amounts, and nothing that was said."""

from typing import Any

from django.db.models import Q, QuerySet

from costs.budgets import toward_installation, toward_tags, toward_users
from costs.models import Alert, Charge, DailySpend, Period
from costs.reports import ranking, spend, users
from costs.reports.selection import Selection

LISTED = 5

Rows = list[dict[str, Any]]


def selection_of(alert: Alert) -> Selection:
    first, last = Period(alert.period).around(alert.starts_on)
    if alert.kind in (Alert.Kind.APP, Alert.Kind.TAG):
        return Selection.of_spender(first, last, alert.spender)
    if alert.kind == Alert.Kind.SPIKE:
        return Selection(first, last, app=alert.app)
    return Selection(first, last, alert.user_id or None)


def gather(alert: Alert) -> dict[str, Rows]:
    selection = selection_of(alert)
    match alert.kind:
        case Alert.Kind.USER:
            return {"conversations": _conversations(selection.charges().filter(toward_users()))}
        case Alert.Kind.INSTALLATION:
            return _shared(selection, toward_installation())
        case Alert.Kind.APP | Alert.Kind.SPIKE:
            return _shared(selection, Q(is_sample=alert.is_sample))
        case Alert.Kind.TAG:
            return _shared(selection, toward_tags() & Q(is_sample=alert.is_sample))
        case Alert.Kind.DAILY:
            return _day(selection)
    return {}


def _shared(selection: Selection, counted: Q) -> dict[str, Rows]:
    top = _users(selection.per_user().filter(counted))
    theirs = selection.charges().filter(counted, user_id__in=[row["user_id"] for row in top])
    return {"users": top, "conversations": _conversations(theirs)}


def _day(selection: Selection) -> dict[str, Rows]:
    samples = set(selection.per_user().filter(is_sample=True).values_list("user_id", flat=True))
    over = [
        {"user_id": near.user_id, "nanos": near.limit_use.spent, "limit_nanos": near.limit_use.limit}
        for near in users.near_or_over(selection.last)
        if near.limit_use.is_reached and near.user_id not in samples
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
        for row in users.most_expensive_conversations(charges, LISTED)
    ]
