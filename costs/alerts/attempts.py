"""Makes one attempt at a message, so that it is repeated only if nobody alive knows that it arrived."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta

from celery.signals import worker_shutting_down
from django.conf import settings
from django.db import InterfaceError, OperationalError, connection
from django.db.models import F
from django.utils import timezone

from costs.alerts import outcomes
from costs.models import Alert, Delivery
from costs.models.delivery import Outcome
from ctxkit import leases

logger = logging.getLogger(__name__)

# It sends one message with these alerts, and returns the outcome for each address.
Sender = Callable[[Sequence[Alert]], Mapping[str, Outcome]]

RECORD_EVERY_SECONDS = 0.25
RECORD_FOR_SECONDS = 24 * 3600

# A worker that is told to stop is killed a few seconds later, so it begins no further message.
stopping = threading.Event()


@worker_shutting_down.connect
def _stop(**signal: object) -> None:
    stopping.set()


def make(deliveries: Sequence[Delivery], send: Sender) -> Outcome | None:
    """Send leased deliveries, and store each address's outcome. Return it if their channel is down."""
    with leases.keeping(deliveries, is_overdue=False):
        results = _send(deliveries, send)
        _record_when_possible(deliveries, results)
    return next((outcome for outcome in results.values() if outcome.is_channel_down), None)


def release_abandoned() -> None:
    """Put the deliveries of dead workers back in the queue.

    A lease also runs out while the database is down, when its worker may be waiting to record a success.
    So it is first marked as overdue, which shows that the database is up, and the worker has half a lease
    from then to renew it.
    """
    now = timezone.now()
    deadline = now + timedelta(seconds=settings.LEASE_SECONDS / 2)
    late = Delivery.objects.filter(state=Delivery.WORKING, due_at__lte=deadline)
    if late.exists():
        abandoned = late.filter(is_overdue=True, due_at__lte=now)
        if arrived := list(abandoned.exclude(sent_at=None)):
            outcomes.record(arrived, {each.address: Outcome(Delivery.State.SENT) for each in arrived})
        abandoned.filter(sent_at=None).update(
            state=Delivery.WAITING, is_overdue=False, unconfirmed_copies=F("unconfirmed_copies") + 1
        )
        late.filter(is_overdue=False).update(is_overdue=True, due_at=deadline)


def _send(deliveries: Sequence[Delivery], send: Sender) -> Mapping[str, Outcome]:
    reason = "Its alert was deleted."
    try:
        if alerts := list(Alert.objects.filter(pk__in={each.alert_id for each in deliveries}).order_by("pk")):
            return send(alerts)
    except (OperationalError, InterfaceError):
        raise  # Nothing has been sent. It is taken again when its lease ends.
    except Exception as error:
        logger.exception("An alert could not be sent")
        reason = f"It could not be sent ({type(error).__name__}). See the log."  # Its text may hold a URL.
    return {delivery.address: Outcome(Delivery.State.FAILED, reason) for delivery in deliveries}


def _record_when_possible(deliveries: Sequence[Delivery], results: Mapping[str, Outcome]) -> None:
    """Only this thread knows what came of the attempt, so it waits out a database that is down or busy."""
    arrived = [each.pk for each in deliveries if results[each.address].state == Delivery.State.SENT]
    deadline, is_first = time.monotonic() + RECORD_FOR_SECONDS, True
    while True:
        try:
            # One statement first, since a crash before its commit is what repeats a message.
            Delivery.objects.filter(pk__in=arrived).update(sent_at=timezone.now())
            return outcomes.record(deliveries, results)
        except (OperationalError, InterfaceError) as error:
            if time.monotonic() > deadline:
                raise
            if is_first:
                logger.warning("What came of sending an alert waits for the database: %s", error)
        is_first = False
        connection.close()
        time.sleep(RECORD_EVERY_SECONDS)
