"""The overview's items about alerts."""

from collections.abc import Iterator
from datetime import timedelta

from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from costs.alerts import content
from costs.change import Effect
from costs.models import Alert, Delivery, Endpoint
from ctxkit.attention import AttentionItem

SHOWN_FOR = timedelta(days=3)  # So that Friday evening's is still there on Monday.
FAILING_AFTER = 3  # Attempts.


def shown_anomalies() -> QuerySet[Alert]:
    """The recent ones that nobody has acknowledged."""
    return Alert.objects.open().filter(anomaly__isnull=False, created_at__gt=timezone.now() - SHOWN_FOR)


def anomalies(request: HttpRequest) -> Iterator[AttentionItem]:
    """A spike from lost caching is left to the alert about that."""
    alerts = list(shown_anomalies().order_by("-pk"))
    losing_cache = {alert.app for alert in alerts if alert.kind == Alert.Kind.CACHE}
    for alert in alerts:
        assert alert.anomaly
        if alert.app in losing_cache and alert.anomaly["figures"].get("effect") == Effect.CACHING:
            continue
        yield AttentionItem(
            content.subject(alert),
            alert.anomaly["cause"],
            "See the alert",
            alert.get_absolute_url(),
            "warn" if alert.kind == Alert.Kind.INVOICE else "bad",
        )


def failing_channels(request: HttpRequest) -> Iterator[AttentionItem]:
    """A channel that is broken cannot say so itself."""
    for endpoint in Endpoint.objects.order_by("name"):
        last = endpoint.last_delivery()
        if last and last.error and (last.state == Delivery.State.FAILED or last.attempts >= FAILING_AFTER):
            title = f"Alerts do not reach {endpoint}"
            yield AttentionItem(title, last.error, "Check the channel", endpoint.get_absolute_url())
