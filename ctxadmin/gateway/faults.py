"""Counts the calls that met a failure of the gateway's own, until the status page has been told."""

import logging
import sys
import threading
import time
from collections import Counter
from enum import StrEnum

from django.conf import settings

from ctxadmin.gateway.errors import Refusal

logger = logging.getLogger(__name__)

LOG_EVERY_SECONDS = 60


class Fault(StrEnum):
    UNRECORDED = "unrecorded"
    COST_UNKNOWN = "cost_unknown"
    UNCHECKED = "unchecked"
    REFUSED = "refused"
    TEXT_LEFT_OUT = "text_left_out"


# What happened, to follow "3 calls", and why.
WORDS = {
    Fault.UNRECORDED: ("went out unrecorded", "The spool was full, or could not be written."),
    Fault.COST_UNKNOWN: (
        "may have been billed without a charge here",
        "The gateway stopped, or the upstream broke off, before any usage came.",
    ),
    Fault.UNCHECKED: ("went out with no budget check", "The database was unavailable or slow."),
    Fault.REFUSED: (
        "got a 503",
        "The spool or the budget check failed, and CTXADMIN_GATEWAY_ON_FAILURE is refuse.",
    ),
    Fault.TEXT_LEFT_OUT: (
        "went into the ledger with no transcript",
        "The spool was nearly full, or the messages could not be read.",
    ),
}

_counts = Counter[Fault]()
_logged_at: dict[Fault, float] = {}
_lock = threading.Lock()


def count(fault: Fault, calls: int = 1) -> None:
    """It is logged once a minute, with the exception that is being handled."""
    with _lock:
        _counts[fault] += calls
    if fault not in _logged_at or time.monotonic() - _logged_at[fault] > LOG_EVERY_SECONDS:
        _logged_at[fault] = time.monotonic()
        cause = None if fault is Fault.COST_UNKNOWN else sys.exception()  # It may quote the upstream.
        logger.warning("A call %s. %s", *WORDS[fault], exc_info=cause)


def pass_or_refuse(fault: Fault, reason: str) -> None:
    """Count a call that goes out in spite of `fault`, or refuse it if the operator has chosen that."""
    if settings.GATEWAY_REFUSES_ON_FAILURE:
        count(Fault.REFUSED)
        raise Refusal(503, f"{reason} The call was not sent.", {"retry-after": "5"})
    count(fault)


def pending() -> Counter[Fault]:
    with _lock:
        return +_counts


def reported(counts: Counter[Fault]) -> None:
    with _lock:
        _counts.subtract(counts)
