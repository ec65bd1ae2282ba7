"""Chooses the deliveries that go in the next e-mail: one alert's or, past the rate limit, a digest's."""

from collections import defaultdict
from datetime import timedelta

from django.conf import settings
from django.db.models import Min, QuerySet
from django.utils import timezone

from costs.models import Delivery
from ctxkit import leases, locks

State = Delivery.State

MAILS_A_MINUTE = 20
MAX_IN_DIGEST = 500
DIGEST_WAIT_SWEEPS = 2.5


def due() -> QuerySet[Delivery]:
    return Delivery.due().filter(channel=Delivery.Channel.EMAIL)


def take_next() -> list[Delivery]:
    """Lease the deliveries of the next e-mail. Each of its alerts goes to each of its addresses."""
    with locks.holding(locks.MAIL):
        _hold_overflow()
        first = due().order_by("due_at", "pk").first()
        # A slow server must leave worker threads free for sweeps.
        if first is None or _mails_in_flight() >= max(1, settings.WORKER_THREADS // 2):
            return []
        alike = due().filter(in_digest=first.in_digest)
        alert_ids = _with_same_addresses(first, alike) if first.in_digest else [first.alert_id]
        return leases.take(alike.filter(alert__in=alert_ids), tried_at=timezone.now())


def _mails() -> QuerySet[Delivery]:
    return Delivery.objects.filter(channel=Delivery.Channel.EMAIL)


def _mails_in_flight() -> int:
    sending = _mails().filter(state=State.SENDING, due_at__gt=timezone.now())
    return _count_alerts(sending.filter(in_digest=False)) + sending.filter(in_digest=True).exists()


def _hold_overflow() -> None:
    """Past the minute's share, deliveries join the digest that is waiting to leave, or start one."""
    now = timezone.now()
    recent = _mails().filter(tried_at__gt=now - timedelta(minutes=1), in_digest=False)
    if _count_alerts(recent.filter(state__in=[State.SENDING, State.SENT])) >= MAILS_A_MINUTE:
        latest = now + timedelta(seconds=DIGEST_WAIT_SWEEPS * settings.SWEEP_SECONDS)
        waiting = _mails().filter(state=State.PENDING, in_digest=True, due_at__lte=latest)
        leaves_at = waiting.aggregate(at=Min("due_at"))["at"] or latest
        due().filter(in_digest=False, state=State.PENDING).update(in_digest=True, due_at=leaves_at)


def _with_same_addresses(first: Delivery, deliveries: QuerySet[Delivery]) -> list[int]:
    addresses = defaultdict(set)
    for alert_id, address in deliveries.order_by("alert").values_list("alert", "address"):
        addresses[alert_id].add(address)
    wanted = addresses.get(first.alert_id)
    return [alert_id for alert_id, found in addresses.items() if found == wanted][:MAX_IN_DIGEST]


def _count_alerts(deliveries: QuerySet[Delivery]) -> int:
    return deliveries.values("alert").distinct().count()
