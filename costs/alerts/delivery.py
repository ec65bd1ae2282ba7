"""Gives each alert a delivery for each address, and sends those that are due."""

import logging

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from costs.alerts import batching, mail, outcomes
from costs.alerts.thresholds import schedule_delivery
from costs.models import Alert, Delivery
from costs.models.delivery import Outcome
from ctxkit import leases, locks

logger = logging.getLogger(__name__)

BATCH = 200

SAMPLE = "Sample data is never mailed."
NOBODY = "It has no recipients. Name some in the budget, or set CTXADMIN_ALERT_EMAILS."


def deliver() -> None:
    """Mail all that is due, and stop early if the mail server is out of reach."""
    _address_new_alerts()
    while batching.due().exists() and (deliveries := batching.take_next()):
        with leases.keeping(deliveries):
            results = mail.send(deliveries)
        outcomes.record(deliveries, results)
        if outage := next((outcome for outcome in results.values() if outcome.is_channel_down), None):
            logger.warning("Mail cannot be sent. %s", outage.error)
            _apply_to_due(outage)
            return
        _address_new_alerts()


def resend(alerts: QuerySet[Alert]) -> int:
    """Mail each to its budget's present recipients: to all if it was sent, else to those who lack it."""
    ids, count = list(alerts.values_list("pk", flat=True)), 0
    for start in range(0, len(ids), BATCH):
        with locks.holding(locks.MAIL):
            idle = Alert.objects.filter(pk__in=outcomes.lock_alerts(ids[start : start + BATCH])).exclude(
                deliveries__state=Delivery.State.SENDING
            )
            for alert in idle.select_related("budget"):
                _address_again(alert)
                count += 1
        locks.pause()
    schedule_delivery()
    return count


def send_test(recipients: list[str]) -> Alert:
    """It takes the path of a real alert, so it also shows that a worker is running."""
    alert = Alert.objects.create(kind=Alert.Kind.TEST, recipients=recipients)
    schedule_delivery()
    return alert


def _address_new_alerts() -> None:
    """Raising an alert writes one row. Its deliveries are made here, outside the call that raised it."""
    new = Alert.objects.waiting().filter(deliveries=None)
    while ids := list(new.order_by("pk").values_list("pk", flat=True)[:BATCH]):
        with transaction.atomic():
            for alert in new.filter(pk__in=outcomes.lock_alerts(ids)).order_by("pk"):
                _address(alert)
        locks.pause()


def _address(alert: Alert) -> None:
    addresses, now = [] if alert.is_sample else mail.recipients(alert), timezone.now()
    deliveries = [Delivery(alert=alert, address=address, due_at=now) for address in addresses]
    Delivery.objects.bulk_create(deliveries, ignore_conflicts=True)
    if not addresses:
        reason = SAMPLE if alert.is_sample else NOBODY
        Alert.objects.filter(pk=alert.pk).update(state=Alert.State.UNSENT, error=reason)


def _address_again(alert: Alert) -> None:
    if alert.budget:
        alert.recipients = alert.budget.emails
    earlier = alert.deliveries.all()
    (earlier if alert.state == Alert.State.SENT else earlier.exclude(state=Delivery.State.SENT)).delete()
    Alert.objects.filter(pk=alert.pk).update(
        state=Alert.State.PENDING, error="", resends=F("resends") + 1, recipients=alert.recipients
    )
    _address(alert)
    outcomes.sum_up([alert.pk])


def _apply_to_due(outage: Outcome) -> None:
    """Each would wait out the same timeout, or try the same wrong password until the account is locked."""
    due = batching.due().order_by("pk")
    while deliveries := leases.take(due[:BATCH]):
        outcomes.record(deliveries, {delivery.address: outage for delivery in deliveries})
        locks.pause()
