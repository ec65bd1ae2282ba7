"""Sends the deliveries that are due to Slack and to webhooks, each channel on its own."""

import logging
from collections.abc import Sequence

from costs.alerts import attempts, batching, outcomes, slack, webhooks
from costs.models import Alert, Delivery, Endpoint
from costs.models.delivery import Outcome

logger = logging.getLogger(__name__)

SENDERS = {Delivery.Channel.SLACK: slack.send, Delivery.Channel.WEBHOOK: webhooks.send}


def post_due() -> None:
    """The channels take turns, so that one with a backlog or a slow server does not keep the rest waiting."""
    attempts.release_abandoned()
    while sum(_post_next(endpoint) for endpoint in _with_due_deliveries()):
        pass


def _with_due_deliveries() -> list[Endpoint]:
    """Those that are being retried come last."""
    ids = Delivery.due().exclude(endpoint=None).order_by("attempts").values_list("endpoint", flat=True)
    endpoints = Endpoint.objects.in_bulk(order := list(dict.fromkeys(ids)))
    return [endpoints[pk] for pk in order if pk in endpoints]


def _post_next(endpoint: Endpoint) -> bool:
    """Whether there was something to post."""
    deliveries = [] if attempts.stopping.is_set() else batching.take_next_post(endpoint)
    if not deliveries:
        return False
    addresses = [delivery.address for delivery in deliveries]
    outage = attempts.make(deliveries, lambda alerts: dict.fromkeys(addresses, _send(endpoint, alerts)))
    if outage:
        logger.warning("Alerts cannot be posted to the channel %s. %s", endpoint.pk, outage.error)
        # A test shows the channel as it is now, so it gets an attempt of its own.
        others = Delivery.due().filter(
            endpoint=endpoint, alert__in=Alert.objects.exclude(kind=Alert.Kind.TEST)
        )
        outcomes.apply_to_all(others, outage)
    return True


def _send(endpoint: Endpoint, alerts: Sequence[Alert]) -> Outcome:
    outcome = SENDERS[Delivery.Channel(endpoint.channel)](endpoint, alerts)
    if alerts[0].kind == Alert.Kind.TEST and outcome.state == Delivery.State.PENDING:
        return Outcome(Delivery.State.FAILED, outcome.error)  # Someone is waiting to see the result.
    return outcome
