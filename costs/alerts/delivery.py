"""Mails the deliveries that are due. `posting` sends those of the other channels."""

import logging
from functools import partial

from costs.alerts import addressing, attempts, batching, mail, outcomes

logger = logging.getLogger(__name__)


def deliver() -> None:
    """Mail all that is due, and stop early if the mail server is out of reach."""
    attempts.release_abandoned()
    addressing.address_new_alerts()
    while not attempts.stopping.is_set() and batching.due().exists() and (deliveries := batching.take_next()):
        if outage := attempts.make(deliveries, partial(mail.send, {each.address for each in deliveries})):
            logger.warning("Mail cannot be sent. %s", outage.error)
            outcomes.apply_to_all(batching.due(), outage)
            return
        addressing.address_new_alerts()
