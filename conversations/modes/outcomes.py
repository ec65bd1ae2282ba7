"""What the modes did with recent calls, and how often the bot's own request had to go out."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Count, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from conversations.models import Exchange
from conversations.models.rollout import FALLBACKS, Outcome
from ctxkit.attention import AttentionItem

LATEST_FALLBACKS = 5
WARN_FROM_CALLS, WARN_FROM_SHARE = 20, 0.1

CURES = {
    Outcome.SIDE: "If it is the customer's thread, send x-ctxadmin-agent: main.",
    Outcome.NO_SESSION: "Send x-ctxadmin-session.",
    Outcome.LATE: "Check the database, or raise CTXADMIN_GATEWAY_POLICY_SECONDS.",
    Outcome.FAILED: "The gateway's log has the error.",
    Outcome.OVER_BUDGET: "The budget counts the bot's prompt and tools, so raise it.",
    Outcome.REJECTED: "Each call shows what the API said.",
}


@dataclass(frozen=True)
class Row:
    outcome: Outcome
    calls: int

    @property
    def is_fallback(self) -> bool:
        return self.outcome in FALLBACKS

    @property
    def cure(self) -> str:
        return CURES.get(self.outcome, "")


@dataclass(frozen=True)
class LastDay:
    rows: list[Row]
    latest_fallbacks: list[Exchange]

    @classmethod
    def of(cls, app: str) -> "LastDay":
        calls = _since(timedelta(days=1)).filter(conversation__app=app)
        counts = dict(calls.values_list("gateway_outcome").annotate(Count("pk")))
        rows = [Row(outcome, counts[outcome]) for outcome in Outcome if outcome in counts]
        fallbacks = calls.filter(gateway_outcome__in=FALLBACKS).only("conversation", "created_at")
        has_some = any(row.is_fallback for row in rows)
        return cls(rows, list(fallbacks.order_by("-created_at")[:LATEST_FALLBACKS]) if has_some else [])

    @property
    def calls(self) -> int:
        return sum(row.calls for row in self.rows)

    @property
    def fallbacks(self) -> int:
        return sum(row.calls for row in self.rows if row.is_fallback)


def frequent_fallbacks(request: HttpRequest) -> Iterator[AttentionItem]:
    by_app: dict[str, Counter[str]] = defaultdict(Counter)
    recent = _since(timedelta(hours=1)).values_list("conversation__app", "gateway_outcome")
    for app, outcome, calls in recent.annotate(Count("pk")):
        by_app[app][str(outcome)] = calls
    for app, counts in sorted(by_app.items()):
        fallbacks = sum(counts[outcome] for outcome in FALLBACKS)
        if counts.total() >= WARN_FROM_CALLS and fallbacks >= counts.total() * WARN_FROM_SHARE:
            usual = max(FALLBACKS, key=counts.__getitem__)
            yield AttentionItem(
                f"{fallbacks:,} of {counts.total():,} calls of {app} fell back in the last hour",
                f"Most often, the call {usual.label}. {CURES[usual]}",
                "See the fallbacks",
                reverse("apps:detail", args=[app], fragment="gateway"),
            )


def _since(age: timedelta) -> QuerySet[Exchange]:
    return Exchange.objects.filter(gateway_outcome__isnull=False, created_at__gte=timezone.now() - age)
