"""Stores new alerts, and wakes a worker to send them."""

from collections.abc import Sequence

from costs.models import Alert
from ctxkit import jobs


def raise_alerts(alerts: Sequence[Alert]) -> None:
    """Unique constraints drop those that have been raised before, by any worker."""
    if alerts:
        Alert.objects.bulk_create(alerts, ignore_conflicts=True)
        schedule_delivery()


def schedule_delivery() -> None:
    jobs.send_after_commit("costs.tasks.deliver_alerts")
