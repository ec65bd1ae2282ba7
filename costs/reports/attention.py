"""The overview's warning about calls that have no price."""

from collections.abc import Iterator

from django.http import HttpRequest
from django.urls import reverse

from costs.reports import spend
from costs.reports.selection import Selection
from ctxkit.attention import AttentionItem

DAYS = 30


def unpriced_calls(request: HttpRequest) -> Iterator[AttentionItem]:
    if count := spend.total(Selection.last_days(DAYS)).unpriced_calls:
        calls, them = ("1 call", "it") if count == 1 else (f"{count:,} calls", "them")
        yield AttentionItem(
            f"{calls} in the last {DAYS} days had no price",
            f"Totals and budgets leave {them} out.",
            "Fix the price",
            reverse("costs:prices"),
        )
