"""The one way to delete conversations. It goes in slices, and lets live calls in between them.

Small conversations go whole, several to a transaction. A large one is first taken away from its user, so
that no call adds to it. It then shrinks from its end, and is a valid conversation after every slice.
"""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import CASCADE, F, ForeignObjectRel, Model, QuerySet, Sum
from django.utils import timezone

from conversations import search
from conversations.analysis import totals
from conversations.models import Conversation, Exchange, Message, PromptUse, UnindexedMessage
from conversations.recording import agents
from costs import ledger
from costs.models import Charge
from ctxkit import caches, jobs, slices
from ctxkit.models import Job, Trigger

BEING_DELETED = "(being deleted)"
WEIGHED_AT_ONCE = 50
RESUME_AFTER = timedelta(minutes=5)


def delete_conversations(conversations: QuerySet[Conversation]) -> int:
    """Delete them with all that hangs from them, and return their number. Their charges are kept.

    Call it outside a transaction, or other writers wait for all of it.
    """
    deleted = 0
    while owners := dict(conversations.order_by().values_list("pk", "user_id")[:WEIGHED_AT_ONCE]):
        weights = _weights(list(owners))
        for pks in slices.by_weight(weights.items()):
            is_large = weights[pks[0]] > slices.MAX_WEIGHT
            with ledger.locked(*{owners[pk] for pk in pks}):
                # A call may have come meanwhile, and made one of them too recent for retention.
                chosen = list(set(conversations.filter(pk__in=pks).values_list("pk", flat=True)))
                if chosen:
                    (_detach if is_large else _delete_whole)(chosen)
            if chosen and is_large:
                _delete_in_slices(chosen[0])
            deleted += len(chosen)
        totals.drop_all_deleted()
    return deleted


def finish_interrupted() -> None:
    """Finish the deletions that a process began and has not ended."""
    for subject in list(Job.objects.filter(kind=resume.kind).values_list("subject", flat=True)):
        _delete_in_slices(UUID(subject))


@jobs.work("delete")
def resume(job: Job) -> None:
    _delete_in_slices(UUID(job.subject))


def _delete_whole(pks: Sequence[UUID]) -> None:
    _delete_jobs(pks)
    Charge.objects.filter(conversation_id__in=pks).update(conversation_id=None)
    theirs = _agents_of(pks)
    PromptUse.objects.release(PromptUse.objects.filter(conversation__in=pks))
    Conversation.objects.filter(pk__in=pks).only("pk").delete()
    agents.forget_text(theirs)
    caches.clear_everywhere()


def _detach(pks: Sequence[UUID]) -> None:
    _delete_jobs(pks)
    Conversation.objects.filter(pk__in=pks).update(
        user_id=BEING_DELETED, session_id=None, title=BEING_DELETED, is_archived=True
    )
    for conversation in Conversation.objects.filter(pk__in=pks):
        search.retitle(conversation)
        job = resume.enqueue(conversation.pk)
        Job.objects.filter(pk=job.pk).update(due_at=timezone.now() + RESUME_AFTER)


def _agents_of(pks: Sequence[UUID]) -> set[int]:
    return set(
        Exchange.objects.filter(conversation__in=pks).exclude(agent=None).values_list("agent", flat=True)
    )


def _delete_in_slices(pk: UUID) -> None:
    theirs = _agents_of([pk])
    for charges in slices.until_empty(Charge.objects.filter(conversation_id=pk)):
        with ledger.locked(*set(charges.values_list("user_id", flat=True))):
            charges.update(conversation_id=None)
    for model, field in _children():
        rows = model._base_manager.filter(**{field: pk})
        for some in slices.until_empty(rows.order_by("-position") if model is Message else rows.order_by()):
            with ledger.locked(BEING_DELETED):
                PromptUse.objects.release(some) if model is PromptUse else some.only("pk").delete()
                if model is Message:
                    _recount(pk)
    with ledger.locked(BEING_DELETED):
        _delete_whole([pk])
        agents.forget_text(theirs)


def _recount(pk: UUID) -> None:
    last = Message.objects.current().filter(conversation=pk).values_list("position", flat=True).last()
    count = 0 if last is None else last + 1
    Conversation.objects.filter(pk=pk).update(message_count=count, revision=F("revision") + 1)


def _delete_jobs(pks: Sequence[UUID]) -> None:
    Trigger.objects.filter(subject__in=map(str, pks)).delete()
    Job.objects.filter(subject__in=map(str, pks)).delete()


def _children() -> list[tuple[type[Model], str]]:
    """Each model that hangs from a conversation, with its key. Rows go before those that they refer to."""
    relations = Conversation._meta.get_fields(include_hidden=True)
    children = [
        (relation.related_model, relation.field.name)
        for relation in relations
        if isinstance(relation, ForeignObjectRel) and relation.on_delete is CASCADE
    ]
    order: dict[Any, int] = {UnindexedMessage: -2, Exchange: -1, Message: 1}
    return sorted(children, key=lambda child: order.get(child[0], 0))


def _weights(pks: list[UUID]) -> Counter[UUID]:
    weights = Counter(
        dict(Conversation.objects.filter(pk__in=pks).values_list("pk", slices.weight(Conversation)))
    )
    tables: list[tuple[type[Model], str]] = [(Charge, "conversation_id"), *_children()]
    for model, field in tables:
        rows = model._base_manager.filter(**{f"{field}__in": pks}).order_by()
        weights.update(dict(rows.values_list(field).annotate(total=Sum(slices.weight(model)))))
    return weights
