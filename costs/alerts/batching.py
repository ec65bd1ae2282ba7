"""Chooses the deliveries that go in the next message: one alert's or, past the rate limit, a digest's."""

from collections import defaultdict
from datetime import timedelta

from django.conf import settings
from django.db.models import Min, QuerySet
from django.utils import timezone

from costs.models import Alert, Delivery, Endpoint
from ctxkit import leases, locks

State = Delivery.State

MAILS_A_MINUTE = 20
SLACK_POSTS_A_MINUTE = 10
MAX_IN_DIGEST = 500
DIGEST_WAIT_SWEEPS = 2.5


def due() -> QuerySet[Delivery]:
    return Delivery.due().filter(channel=Delivery.Channel.EMAIL)


def take_next() -> list[Delivery]:
    """Lease the deliveries of the next e-mail. Each of its alerts goes to each of its addresses."""
    with locks.holding(locks.MAIL):
        _hold_overflow(_mails(), MAILS_A_MINUTE)
        first = due().order_by("due_at", "pk").first()
        # A slow server must leave worker threads free for sweeps.
        if first is None or _mails_in_flight() >= max(1, settings.WORKER_THREADS // 2):
            return []
        return leases.take(_in_mail_with(first), tried_at=timezone.now())


def take_next_post(endpoint: Endpoint) -> list[Delivery]:
    """Lease the deliveries of this endpoint's next post. Slack's have digests, and a webhook's never."""
    own = endpoint.deliveries.all()
    with locks.holding(locks.MAIL):
        if endpoint.channel == Delivery.Channel.SLACK:
            _hold_overflow(own.exclude(alert__kind=Alert.Kind.TEST), SLACK_POSTS_A_MINUTE)
        waiting = (Delivery.due() & own).order_by("attempts", "due_at", "pk")
        first = waiting.first()
        # As with mail, slow servers must leave worker threads free.
        busy = set(_in_flight(Delivery.objects.exclude(endpoint=None)).values_list("endpoint", flat=True))
        if first is None or endpoint.pk in busy or len(busy) >= max(1, settings.WORKER_THREADS // 4):
            return []
        together = waiting.filter(in_digest=True)[:MAX_IN_DIGEST] if first.in_digest else waiting[:1]
        return leases.take(together, tried_at=timezone.now())


def _mails() -> QuerySet[Delivery]:
    return Delivery.objects.filter(channel=Delivery.Channel.EMAIL)


def _in_mail_with(first: Delivery) -> QuerySet[Delivery]:
    if not first.in_digest:
        return due().filter(in_digest=False, alert=first.alert_id)
    if first.unconfirmed_copies:
        # It may have arrived, so it goes again with the same alerts, which make its Message-ID.
        return _mails().filter(in_digest=True, state=State.PENDING, tried_at=first.tried_at)
    gathered = due().filter(in_digest=True, unconfirmed_copies=0)
    return gathered.filter(alert__in=_with_same_addresses(first, gathered))


def _in_flight(deliveries: QuerySet[Delivery]) -> QuerySet[Delivery]:
    return deliveries.filter(state=State.SENDING, due_at__gt=timezone.now())


def _mails_in_flight() -> int:
    sending = _in_flight(_mails())
    return _count_alerts(sending.filter(in_digest=False)) + sending.filter(in_digest=True).exists()


def _hold_overflow(deliveries: QuerySet[Delivery], most_a_minute: int) -> None:
    """Past the minute's share, deliveries join the digest that is waiting to leave, or start one.

    One that may have arrived stays on its own, so that its second copy is known as such.
    """
    now = timezone.now()
    recent = deliveries.filter(tried_at__gt=now - timedelta(minutes=1), in_digest=False)
    if _count_alerts(recent.filter(state__in=[State.SENDING, State.SENT])) >= most_a_minute:
        latest = now + timedelta(seconds=DIGEST_WAIT_SWEEPS * settings.SWEEP_SECONDS)
        waiting = deliveries.filter(state=State.PENDING, unconfirmed_copies=0)
        leaves_at = waiting.filter(in_digest=True, due_at__lte=latest).aggregate(at=Min("due_at"))["at"]
        waiting.filter(in_digest=False, due_at__lte=now).update(in_digest=True, due_at=leaves_at or latest)


def _with_same_addresses(first: Delivery, deliveries: QuerySet[Delivery]) -> list[int]:
    addresses = defaultdict(set)
    for alert_id, address in deliveries.order_by("alert").values_list("alert", "address"):
        addresses[alert_id].add(address)
    wanted = addresses.get(first.alert_id)
    return [alert_id for alert_id, found in addresses.items() if found == wanted][:MAX_IN_DIGEST]


def _count_alerts(deliveries: QuerySet[Delivery]) -> int:
    return deliveries.values("alert").distinct().count()
