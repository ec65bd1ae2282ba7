"""Who was refused, when and why."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

from django.db.models import Count, QuerySet, Sum
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from costs.models import Budget, Period, Refusal
from ctxkit import money
from ctxkit.attention import AttentionItem

Reason = Refusal.Reason


class ReasonCount(NamedTuple):
    reason: Reason
    calls: int
    users: int


def between(first: date, last: date) -> QuerySet[Refusal]:
    return Refusal.objects.filter(day__range=(first, last))


def by_reason(refusals: QuerySet[Refusal]) -> list[ReasonCount]:
    """The commonest first."""
    rows = refusals.order_by().values_list("reason").annotate(Sum("calls"), Count("user_id", distinct=True))
    return sorted(
        (ReasonCount(Reason(reason), *sums) for reason, *sums in rows), key=lambda each: -each.calls
    )


def explanation(refusal: Refusal) -> str:
    whose = _whose(refusal)
    match refusal.reason:
        case Reason.UNCHECKED:
            return "The database was unavailable, and the gateway is set to refuse then."
        case Reason.TOO_FAST:
            return f"The limit on each user's calls was {refusal.calls_per_minute:,} a minute, under {whose}."
        case Reason.UNPRICED if not refusal.model:
            return f"The request named no model, so {whose} could not count it."
        case Reason.UNPRICED:
            return f"{refusal.model} had no price, so {whose} could not count it."
    spent, limit = (money.display(nanos or 0) for nanos in (refusal.spent_nanos, refusal.limit_nanos))
    use = f"{spent} of {limit} {'that day' if refusal.period == Period.DAY else 'that month'}, under {whose}."
    consequences: dict[str, str] = {
        Reason.FELL_BACK: f" Sent to {refusal.fallback_model}.",
        Reason.RESERVED: " Other calls held the rest.",
        Reason.TOO_BIG: " The batch could have cost more than the rest.",
    }
    return use + consequences.get(refusal.reason, "")


def rows(refusals: QuerySet[Refusal]) -> Iterator[Sequence[object]]:
    columns = [
        "calls",
        "user_id",
        "app",
        "model",
        "route",
        "reason",
        "scope",
        "tag_key",
        "tag_value",
        "period",
    ]
    columns += ["calls_per_minute", "fallback_model"]
    yield ["time", *columns, "spent_usd", "limit_usd"]
    found = refusals.order_by("day", "created_at").values_list(
        "created_at", *columns, "spent_nanos", "limit_nanos"
    )
    for at, *cells, spent, limit in found.iterator():
        yield [timezone.localtime(at).isoformat(), *cells, money.to_cell(spent), money.to_cell(limit)]


def refused_today(request: HttpRequest) -> Iterator[AttentionItem]:
    today = timezone.localdate()
    if counts := by_reason(between(today, today).exclude(reason=Reason.FELL_BACK)):
        calls = sum(count.calls for count in counts)
        yield AttentionItem(
            "1 call was refused today" if calls == 1 else f"{calls:,} calls were refused today",
            " ".join(f"{count.reason.label}: {count.calls:,}." for count in counts),
            "See who",
            reverse("costs:refusals", query={"from": today, "to": today}),
        )


def _whose(refusal: Refusal) -> str:
    names: dict[str, str] = {
        Budget.Scope.USER: "their own budget",
        Budget.Scope.DEFAULT: "the default budget",
        Budget.Scope.INSTALLATION: "the installation's budget",
        Budget.Scope.APP: "the app's budget",
    }
    return names.get(refusal.scope, f"the budget of {refusal.spender.name}")
