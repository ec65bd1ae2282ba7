"""Erasure by age."""

from datetime import date, datetime, time, timedelta
from pathlib import Path

from django.conf import settings
from django.db.models import Min
from django.utils import timezone

from conversations.deletion import delete_conversations, finish_interrupted
from conversations.models import Conversation, KeptSpan
from costs import ledger
from costs.enforcement import refusals
from costs.models import Alert, DailySpend
from ctxadmin.access import audit
from ctxadmin.models import AuditEntry
from ctxadmin.models.audit import ERASED_PREFIX, pseudonym
from ctxadmin.privacy import scrubbing, spooled, traces
from ctxkit import jobs, slices
from ctxkit.models import Job


@jobs.work("retention")
def apply_later(job: Job) -> None:
    if settings.RETENTION_DAYS:
        apply(settings.RETENTION_DAYS)


def apply(days: int) -> int:
    """Delete what ended more than `days` calendar days ago, and return how many conversations that was."""
    first_kept = timezone.localdate() - timedelta(days=days)
    cutoff = timezone.make_aware(datetime.combine(first_kept, time.min))
    finish_interrupted()
    deleted = delete_conversations(Conversation.objects.filter(last_updated__lt=cutoff))
    spooled.delete_text_before(cutoff)
    slices.delete(KeptSpan.objects.expired() | KeptSpan.objects.begun_before(cutoff))
    others = [_anonymise_spend(first_kept), _delete_alerts(cutoff), _pseudonymise_audit_log(cutoff)]
    others.append(refusals.delete_before(first_kept))
    if deleted or any(others):
        how = f"Retention of {days:,} days: {deleted:,} conversations"
        audit.record("schedule", audit.Action.ERASED, how)
        traces.remove()
        scrubbing.queue()
    return deleted


def _anonymise_spend(first_kept: date) -> int:
    """Spend keeps its name while a monthly budget counts it, or a conversation that is kept may show it."""
    before = min(first_kept, timezone.localdate().replace(day=1))
    named = DailySpend.objects.filter(day__lt=before).exclude(user_id__startswith=ledger.ANONYMOUS_PREFIX)
    count = 0
    for user_id, oldest in list(named.values_list("user_id").annotate(Min("day"))):
        started = Conversation.objects.filter(user_id=user_id).aggregate(at=Min("created_at"))["at"]
        until = min(before, timezone.localdate(started)) if started else before
        if oldest < until:
            ledger.anonymise_before(user_id, until)
            count += 1
    return count


def _delete_alerts(cutoff: datetime) -> int:
    for path in Path(settings.EMAIL_FILE_PATH).glob("*.log"):
        if path.stat().st_mtime < cutoff.timestamp():
            path.unlink(missing_ok=True)
    # An alert of the running month is what keeps it from being raised again.
    this_month = timezone.localdate().replace(day=1)
    old = Alert.objects.filter(created_at__lt=cutoff).exclude(period="month", starts_on=this_month)
    count = old.count()
    slices.delete(old)
    return count


def _pseudonymise_audit_log(cutoff: datetime) -> int:
    """The log is kept, but its old entries no longer name users who have no conversation left."""
    old = AuditEntry.objects.filter(created_at__lt=cutoff, user_id__gt="")
    gone = old.exclude(user_id__startswith=ERASED_PREFIX).exclude(
        user_id__in=Conversation.objects.values("user_id")
    )
    user_ids = list(gone.values_list("user_id", flat=True).distinct())
    for user_id in user_ids:
        for entries in slices.until_empty(old.filter(user_id=user_id)):
            entries.update(user_id=pseudonym(user_id))
    return len(user_ids)
