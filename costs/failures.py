"""Every write to failed calls. The caller of `add` and `remove` holds the lock of the calls' users."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from django.utils import timezone

from costs import ledger, totals
from costs.models import FailedCall
from costs.models.performance import NO_STATUS
from ctxkit import bulk, locks

# An error inside a stream has the type of a status, though the response was a 200.
STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "api_error": 500,
    "timeout_error": 504,
    "overloaded_error": 529,
}


def status_of(error: Mapping[str, Any]) -> int:
    status = error.get("status")
    if isinstance(status, int) and 400 <= status < 600:
        return status
    return STATUS_OF_TYPE.get(str(error.get("type")), NO_STATUS)


def add(calls: Sequence[FailedCall]) -> None:
    """Save and count those whose key is new."""
    known = FailedCall.objects.only("key").in_bulk([call.key for call in calls], field_name="key")
    if new := [call for call in calls if call.key not in known]:
        for call in new:
            call.day = timezone.localdate(call.created_at)
        bulk.insert(new)
        totals.update_failures(new, 1)


def remove(keys: Collection[str]) -> list[FailedCall]:
    """Delete the calls with these keys, and return them."""
    calls = list(FailedCall.objects.in_bulk(keys, field_name="key").values())
    for start in range(0, len(calls), ledger.BATCH):
        some = calls[start : start + ledger.BATCH]
        FailedCall.objects.filter(pk__in=[call.pk for call in some]).delete()
        totals.update_failures(some, -1)
    return calls


def remove_samples() -> None:
    while keys := list(
        FailedCall.objects.filter(is_sample=True).values_list("key", flat=True)[: ledger.BATCH]
    ):
        with ledger.locked():
            remove(keys)
        locks.pause()
