"""What needs attention today, gathered from each part of the product."""

from collections.abc import Callable, Iterable

from django.http import HttpRequest

from conversations.arrivals import attention as arrivals
from conversations.explain import attention as cache
from conversations.modes import outcomes
from conversations.review import attention as review
from costs.alerts import attention as alerts
from costs.reports import attention as prices
from costs.reports import refusals, shared_budgets
from ctxadmin.gateway import status as gateway
from ctxkit.attention import AttentionItem

Source = Callable[[HttpRequest], Iterable[AttentionItem]]

MOST_OF_A_SOURCE = 4
# Each with the permission that it takes. Items of the same severity are shown in this order.
SOURCES: list[tuple[str, Source]] = [
    ("costs.view_alert", alerts.anomalies),
    ("costs.view_budget", shared_budgets.near_their_limits),
    ("ctxadmin.view_heartbeat", gateway.attention),
    ("costs.view_refusal", refusals.refused_today),
    ("costs.view_charge", cache.cache_breaks),
    ("conversations.view_agent", arrivals.changed_apps),
    ("conversations.view_conversation", review.open_flags),
    ("conversations.view_agent", outcomes.frequent_fallbacks),
    ("costs.view_charge", prices.unpriced_calls),
    ("costs.change_endpoint", alerts.failing_channels),
]


def items(request: HttpRequest) -> list[AttentionItem]:
    """The first few items of each source, the worst first."""
    found = [
        item
        for permission, source in SOURCES
        if request.user.has_perm(permission)
        for item in list(source(request))[:MOST_OF_A_SOURCE]
    ]
    return sorted(found, key=lambda item: item.severity != "bad")
