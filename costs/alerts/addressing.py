"""Gives each alert a delivery for each address and channel: when it is new, resent or a test."""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from costs.alerts import mail, outcomes
from costs.alerts.raising import schedule_delivery
from costs.models import Alert, Delivery, Endpoint
from ctxkit import jobs, locks

BATCH = 200

SAMPLE = "Sample data is never sent."
NOBODY = "It has no recipients. Name some in the budget, set CTXADMIN_ALERT_EMAILS, or add a channel."
REMOVED = "Its channel was removed."


def address_new_alerts() -> None:
    """Raising an alert writes one row. Its deliveries are made here, outside the call that raised it."""
    new = Alert.objects.waiting().filter(deliveries=None)
    while ids := list(new.order_by("pk").values_list("pk", flat=True)[:BATCH]):
        with locks.holding(locks.MAIL):
            endpoints = list(Endpoint.objects.all())
            for alert in new.filter(pk__in=outcomes.lock_alerts(ids)).order_by("pk"):
                _add_deliveries(alert, mail.recipients(alert), _wanting(alert, endpoints))
        locks.pause()


def resend(alerts: QuerySet[Alert]) -> int:
    """Send each to its present recipients and channels: to all if it was sent, else to those who lack it."""
    ids, count = list(alerts.values_list("pk", flat=True)), 0
    for start in range(0, len(ids), BATCH):
        with locks.holding(locks.MAIL):
            idle = Alert.objects.filter(pk__in=outcomes.lock_alerts(ids[start : start + BATCH])).exclude(
                deliveries__state=Delivery.State.SENDING
            )
            endpoints = list(Endpoint.objects.all())
            for alert in idle.select_related("budget"):
                _address_again(alert, endpoints)
                count += 1
        locks.pause()
    schedule_delivery()
    return count


def send_test(recipients: list[str]) -> Alert:
    """It takes the path of a real alert, so it also shows that a worker is running."""
    alert = Alert.objects.create(kind=Alert.Kind.TEST, recipients=recipients)
    schedule_delivery()
    return alert


def post_test(endpoint: Endpoint) -> Alert:
    """A test for this channel alone. It is tried once."""
    with transaction.atomic():
        alert = Alert.objects.create(kind=Alert.Kind.TEST)
        _add_deliveries(alert, [], [endpoint])
    return alert


def remove_endpoint(endpoint: Endpoint) -> None:
    """What it was sent stays on record, and what waits for it is given up."""
    with locks.holding(locks.MAIL):
        waiting = endpoint.deliveries.filter(state__in=[Delivery.WAITING, Delivery.WORKING])
        alerts = outcomes.lock_alerts(list(waiting.values_list("alert", flat=True)))
        waiting.update(state=Delivery.State.FAILED, error=REMOVED)
        outcomes.sum_up(alerts)
        endpoint.delete()


def _wanting(alert: Alert, endpoints: Sequence[Endpoint]) -> list[Endpoint]:
    if alert.kind == Alert.Kind.TEST:
        return []
    return [endpoint for endpoint in endpoints if alert.kind not in endpoint.muted_kinds]


def _add_deliveries(alert: Alert, addresses: Sequence[str], endpoints: Sequence[Endpoint]) -> None:
    """The one place that makes deliveries, and so the one that keeps sample data from being sent."""
    if alert.is_sample or not (addresses or endpoints):
        reason = SAMPLE if alert.is_sample else NOBODY
        Alert.objects.filter(pk=alert.pk).update(state=Alert.State.UNSENT, error=reason)
        return
    now = timezone.now()
    mails = [Delivery(alert=alert, address=address, due_at=now) for address in addresses]
    posts = [
        Delivery(alert=alert, channel=endpoint.channel, endpoint=endpoint, address=endpoint.name, due_at=now)
        for endpoint in endpoints
    ]
    Delivery.objects.bulk_create(mails + posts, ignore_conflicts=True)
    if posts:
        jobs.send_after_commit("costs.tasks.post_alerts")


def _address_again(alert: Alert, endpoints: Sequence[Endpoint]) -> None:
    if alert.budget:
        alert.recipients = alert.budget.emails
    earlier = alert.deliveries.all()
    addresses, wanting = mail.recipients(alert), _wanting(alert, endpoints)
    if alert.kind == Alert.Kind.TEST and earlier.exclude(channel=Delivery.Channel.EMAIL).exists():
        addresses, wanting = [], list(Endpoint.objects.filter(deliveries__alert=alert))
    (earlier if alert.state == Alert.State.SENT else earlier.exclude(state=Delivery.State.SENT)).delete()
    Alert.objects.filter(pk=alert.pk).update(
        state=Alert.State.PENDING, error="", resends=F("resends") + 1, recipients=alert.recipients
    )
    have_it = set(earlier.values_list("endpoint", flat=True))
    _add_deliveries(alert, addresses, [endpoint for endpoint in wanting if endpoint.pk not in have_it])
    outcomes.sum_up([alert.pk])
