"""Erase one user from both apps."""

from dataclasses import dataclass
from datetime import date

from django.db import transaction
from django.db.models import QuerySet, Sum
from django.utils import timezone

from conversations import deletion
from conversations.models import Conversation, KeptSpan, LabResult, MemoryItem, Message, Summary
from conversations.review import erasure as review
from conversations.transfer import erasure as imports
from conversations.transfer import trace_data
from costs import ledger
from costs.models import Alert, Budget, DailySpend, Refusal
from ctxadmin.access import audit
from ctxadmin.models import AuditEntry
from ctxadmin.models.audit import pseudonym
from ctxadmin.privacy import scrubbing, spooled, traces
from ctxadmin.privacy.tags import UserIdTags
from ctxkit import caches, jobs, slices
from ctxkit.errors import Refused
from ctxkit.models import Job


@dataclass(frozen=True)
class StoredData:
    """What is stored under one user id."""

    conversations: int
    messages: int
    summaries: int
    memory_items: int
    lab_results: int
    alerts: int
    refusals: int
    budgets: int
    gateway_requests: int
    recent_spans: int
    calls: int
    cost_nanos: int
    tag_budgets: int
    tagged_calls: int
    """Of other users, with a tag that names this one."""
    shared_tag_keys: list[str]
    """Other users have this id as the value of these keys, and keep it."""

    def __bool__(self) -> bool:
        kept = self.alerts, self.refusals, self.budgets, self.gateway_requests, self.recent_spans
        return bool(self.conversations or self.calls or self.tag_budgets or self.tagged_calls or any(kept))

    def __str__(self) -> str:
        counts = {name: n for name, n in vars(self).items() if name not in ("cost_nanos", "shared_tag_keys")}
        return ", ".join(f"{name.replace('_', ' ')}: {n:,}" for name, n in counts.items())

    @property
    def shared_tags_notice(self) -> str:
        keys = ", ".join(self.shared_tag_keys)
        return keys and (
            f"Other users have this id as the value of a tag ({keys}). Erasure leaves it with them, since it "
            "may be the id of something else. If it means this user, first add the key to CTXADMIN_USER_TAGS."
        )


def stored_data(user_id: str) -> StoredData:
    spend, tags = DailySpend.objects.filter(user_id=user_id), UserIdTags(user_id)
    return StoredData(
        conversations=Conversation.objects.filter(user_id=user_id).count(),
        messages=Message.objects.filter(conversation__user_id=user_id).count(),
        summaries=Summary.objects.filter(conversation__user_id=user_id).count(),
        memory_items=MemoryItem.objects.filter(conversation__user_id=user_id).count(),
        lab_results=LabResult.objects.filter(replay__conversation__user_id=user_id).count(),
        alerts=Alert.objects.filter(kind=Alert.Kind.USER, user_id=user_id).count(),
        refusals=Refusal.objects.filter(user_id=user_id).aggregate(calls=Sum("calls", default=0))["calls"],
        budgets=Budget.objects.filter(scope=Budget.Scope.USER, user_id=user_id).count(),
        gateway_requests=spooled.count(user_id),
        tag_budgets=tags.budgets().count(),
        tagged_calls=tags.calls_of_others().count(),
        shared_tag_keys=tags.shared_keys,
        recent_spans=KeptSpan.objects.of_user(user_id).count(),
        **spend.aggregate(calls=Sum("calls", default=0), cost_nanos=Sum("cost_nanos", default=0)),
    )


def erase(user_id: str, *, actor: str, how: str) -> StoredData:
    """Delete what they said, and keep their spend under an anonymous id.

    If this is interrupted, it can be run again. Failing that, a worker finishes it.
    """
    stored = stored_data(user_id)
    is_in_uploads = bool(user_id and imports.stop_uploads_naming(user_id))
    is_logged = AuditEntry.objects.filter(user_id=user_id).exists() or UserIdTags(user_id).exist()
    if not (user_id and (stored or is_in_uploads or is_logged or _unfinished(user_id).exists())):
        raise Refused("Nothing is stored under that user id. Letter case and spaces count.", status=404)
    with transaction.atomic():
        resume.enqueue(user_id, actor=actor, how=how)
        _unfinished(user_id).update(due_at=timezone.now() + deletion.RESUME_AFTER)
    _erase(user_id, actor=actor, how=how)
    return stored


@jobs.work("erase")
def resume(job: Job) -> None:
    _erase(job.subject, **job.arguments)


def _erase(user_id: str, *, actor: str, how: str) -> None:
    theirs = Conversation.objects.filter(user_id=user_id)
    in_the_log = AuditEntry.objects.filter(user_id=user_id)
    traced = KeptSpan.objects.of_user(user_id)
    trace_data.waiting_scores(user_id, traced).delete()
    traced.delete()  # Early, so that no late span gives them calls again.
    spooled.empty_spool(user_id)
    deletion.finish_interrupted()
    deletion.delete_conversations(theirs)
    slices.delete(Refusal.objects.filter(user_id=user_id))
    anonymous = ledger.anonymise_before(user_id, date.max)
    UserIdTags(user_id).forget()
    for entries in slices.until_empty(in_the_log):
        entries.update(user_id=pseudonym(user_id))
    deletion.delete_conversations(theirs)  # Any that arrived meanwhile, so that few are left for the lock.
    with ledger.locked(user_id, anonymous, deletion.BEING_DELETED):
        deletion.delete_conversations(theirs)
        traced.delete()
        ledger.anonymise(user_id, anonymous)
        in_the_log.update(user_id=pseudonym(user_id))
    spooled.anonymise(user_id, anonymous)
    imports.forget_uploads(user_id)
    review.forget_user(user_id)
    traces.remove()
    with transaction.atomic():
        if _unfinished(user_id).delete()[0]:
            audit.record(actor, audit.Action.ERASED, how, [audit.Subject(pseudonym(user_id))])
        caches.clear_everywhere()
        scrubbing.queue()


def _unfinished(user_id: str) -> QuerySet[Job]:
    return Job.objects.filter(kind=resume.kind, subject=user_id)
