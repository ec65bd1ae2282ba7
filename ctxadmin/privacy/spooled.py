"""What the gateway holds of a user, outside their conversations."""

from datetime import datetime, timedelta

from django.utils import timezone

from ctxadmin.gateway import snapshot, spool
from ctxadmin.models import BatchRequest
from ctxkit import slices
from ctxkit.tags import made_anonymous

RESULTS_LAST = timedelta(days=30)  # The upstream keeps a batch's results for 29.


def count(user_id: str) -> int:
    """Their calls in this machine's spool, and their requests in batches whose results are unread."""
    if not user_id:
        return 0
    in_spool = sum(len(spool.paths(state, user_id)) for state in spool.STATES)
    return in_spool + BatchRequest.objects.filter(user_id=user_id).count()


def empty_spool(user_id: str) -> None:
    """Call it once the erasure has begun, so that their waiting calls become anonymous charges.

    `gateway.erased` does the same for calls in flight, and for those in another machine's spool.
    """
    spool.recover()
    if spool.paths(spool.READY, user_id):
        from ctxadmin.gateway import recorder  # It imports the erasure, and few installations need it.

        recorder.record_now(user_id)
    spool.delete_bad(naming=user_id)


def anonymise(user_id: str, anonymous: str) -> None:
    """A batch's results are still to be charged."""
    for rows in slices.until_empty(BatchRequest.objects.filter(user_id=user_id)):
        changed = list(rows.only("labels"))
        for row in changed:
            tags = made_anonymous(row.labels["tags"], user_id)
            row.user_id, row.params = anonymous, None
            row.labels |= {"session_id": "", "tags": tags, "warnings": []}
        BatchRequest.objects.bulk_update(changed, ["user_id", "params", "labels"])
    snapshot.delete_saved()


def delete_expired_batches() -> None:
    slices.delete(BatchRequest.objects.filter(created_at__lt=timezone.now() - RESULTS_LAST))


def delete_text_before(cutoff: datetime) -> None:
    for rows in slices.until_empty(BatchRequest.objects.filter(created_at__lt=cutoff, params__isnull=False)):
        rows.update(params=None)
