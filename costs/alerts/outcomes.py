"""Stores what came of an attempt, on its deliveries and, summed up, on their alerts."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from costs.models import Alert, Delivery
from costs.models.delivery import Outcome
from ctxkit import leases, locks

State = Delivery.State

BATCH = 200
MAX_UNCONFIRMED_COPIES = 2
# A mailbox that stays full is not asked every few seconds for days.
QUICK_RETRIES = 60
SLOW_RETRY_FACTOR = 30
MAX_POSTS = 300  # About a day.


def record(deliveries: Sequence[Delivery], outcomes: Mapping[str, Outcome]) -> None:
    """`outcomes` is by address. A success counts even if the lease was lost; a failure does not."""
    groups = defaultdict(list)
    for delivery in deliveries:
        groups[_settled(delivery, outcomes[delivery.address])].append(delivery)
    now = timezone.now()
    with transaction.atomic():
        alerts = lock_alerts({delivery.alert_id for delivery in deliveries})
        for (outcome, state, wait), group in groups.items():
            changes = {"state": state, "error": outcome.error, "due_at": now + wait, "is_overdue": False}
            if outcome.state == State.UNCONFIRMED:
                changes["unconfirmed_copies"] = F("unconfirmed_copies") + 1
            if state == State.SENT:
                Delivery.objects.filter(pk__in=[each.pk for each in group]).update(**changes)
            else:
                leases.held(group).update(**changes)
        sum_up(alerts)


def apply_to_all(due: QuerySet[Delivery], outage: Outcome) -> None:
    """Each would wait out the same timeout, or try the same wrong password until the account is locked."""
    ids = sorted(set(due.values_list("alert", flat=True)))
    for start in range(0, len(ids), BATCH):
        with locks.holding(locks.MAIL):  # Nothing is sent, so nobody must see them as being sent.
            deliveries = leases.take(due.filter(alert__in=lock_alerts(ids[start : start + BATCH])))
            record(deliveries, {delivery.address: outage for delivery in deliveries})
        locks.pause()


def lock_alerts(ids: Collection[int]) -> list[int]:
    """An alert is locked before its deliveries change, so that its state always sums up all of them."""
    alerts = Alert.objects.filter(pk__in=ids).order_by("pk").select_for_update()
    return list(alerts.values_list("pk", flat=True))


def sum_up(alert_ids: Collection[int]) -> None:
    deliveries = defaultdict(list)
    rows = Delivery.objects.filter(alert__in=alert_ids).order_by("pk").values_list("alert", "state", "error")
    for alert_id, state, error in rows:
        deliveries[alert_id].append((state, error))
    groups = defaultdict(list)
    for alert_id, own in deliveries.items():
        states, errors = zip(*own, strict=True)
        groups[_state_of(set(states)), next(filter(None, errors), "")].append(alert_id)
    for (state, error), ids in groups.items():
        Alert.objects.filter(pk__in=ids).update(state=state, error=error)


def _settled(delivery: Delivery, outcome: Outcome) -> tuple[Outcome, State, timedelta]:
    """The outcome, the delivery's next state, and the wait before any further attempt."""
    state, wait = outcome.state, timedelta(seconds=settings.RETRY_SECONDS)
    if delivery.channel != Delivery.Channel.EMAIL:
        if state == State.PENDING and delivery.attempts >= MAX_POSTS:
            state = State.FAILED
        wait *= min(2 ** (delivery.attempts - 1), SLOW_RETRY_FACTOR)
        return outcome, state, max(wait, timedelta(seconds=outcome.wait_seconds))
    if state == State.UNCONFIRMED and delivery.unconfirmed_copies + 1 < MAX_UNCONFIRMED_COPIES:
        state = State.PENDING
    if delivery.attempts > QUICK_RETRIES and not outcome.is_channel_down:
        wait *= SLOW_RETRY_FACTOR
    return outcome, state, wait


def _state_of(states: set[str]) -> Alert.State:
    if states & {State.PENDING, State.SENDING}:
        return Alert.State.PENDING
    if State.SENT in states:
        return Alert.State.SENT if len(states) == 1 else Alert.State.PARTIAL
    return Alert.State.UNCONFIRMED if State.UNCONFIRMED in states else Alert.State.FAILED
