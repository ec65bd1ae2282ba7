"""Erase one user from both apps."""

from dataclasses import dataclass
from datetime import date

from django.contrib.admin.models import LogEntry
from django.contrib.contenttypes.models import ContentType
from django.db.models import Sum

from conversations.deletion import BEING_DELETED, delete_conversations
from conversations.models import Conversation, LabResult, MemoryItem, Message, Summary, Upload
from costs import ledger
from costs.models import Alert, Budget, DailySpend
from ctxadmin.access import audit
from ctxadmin.models import AuditEntry
from ctxadmin.models.audit import pseudonym
from ctxadmin.privacy import scrubbing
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
    budgets: int
    calls: int
    cost_nanos: int

    def __bool__(self) -> bool:
        return bool(self.conversations or self.calls or self.alerts or self.budgets)

    def __str__(self) -> str:
        counts = (
            f"{name.replace('_', ' ')}: {n:,}" for name, n in vars(self).items() if name != "cost_nanos"
        )
        return ", ".join(counts)


def stored_data(user_id: str) -> StoredData:
    spend = DailySpend.objects.filter(user_id=user_id)
    return StoredData(
        conversations=Conversation.objects.filter(user_id=user_id).count(),
        messages=Message.objects.filter(conversation__user_id=user_id).count(),
        summaries=Summary.objects.filter(conversation__user_id=user_id).count(),
        memory_items=MemoryItem.objects.filter(conversation__user_id=user_id).count(),
        lab_results=LabResult.objects.filter(replay__conversation__user_id=user_id).count(),
        alerts=Alert.objects.filter(kind=Alert.Kind.USER, user_id=user_id).count(),
        budgets=Budget.objects.filter(scope=Budget.Scope.USER, user_id=user_id).count(),
        **spend.aggregate(calls=Sum("calls", default=0), cost_nanos=Sum("cost_nanos", default=0)),
    )


def erase(user_id: str, *, actor: str, how: str) -> StoredData:
    """Delete what they said, and keep their spend under an anonymous id. It is safe to run again."""
    stored = stored_data(user_id)
    in_the_log = AuditEntry.objects.filter(user_id=user_id)
    if not (user_id and (stored or in_the_log.exists())):
        raise Refused("Nothing is stored under that user id. Letter case and spaces count.", status=404)
    theirs = Conversation.objects.filter(user_id=user_id)
    delete_conversations(theirs)
    anonymous = ledger.anonymise_before(user_id, date.max)
    with ledger.locked(user_id, anonymous, BEING_DELETED):
        delete_conversations(theirs)  # Any that arrived meanwhile.
        ledger.anonymise(user_id, anonymous)
        # An upload names the user that its records were filed under, and goes with its job.
        Job.objects.filter(pk__in=Upload.objects.filter(options__user=user_id).values("job")).delete()
        in_the_log.update(user_id=pseudonym(user_id))
        audit.record(actor, audit.Action.ERASED, how, [audit.Subject(pseudonym(user_id))])
        remove_traces()
    return stored


def remove_traces() -> None:
    """Deleted rows live on in the admin's history, which quotes them, and in the database's free space."""
    for kind in ContentType.objects.filter(app_label__in=["conversations", "costs"]):
        history = LogEntry.objects.filter(content_type=kind)
        named = set(history.values_list("object_id", flat=True))
        if named and kind.model_class():
            alive = kind.get_all_objects_for_this_type(pk__in=named).values_list("pk", flat=True)
            history.exclude(object_id__in=[str(pk) for pk in alive]).delete()
    scrubbing.queue()
