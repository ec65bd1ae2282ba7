"""Removing the conversations, messages and calls that an import added."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import or_
from uuid import UUID

from django.db.models import Count, Exists, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce

from conversations import deletion
from conversations.models import Conversation, Exchange, ImportedChange, Upload
from conversations.recording.journal import Change
from conversations.recording.writer import locked_conversation
from conversations.signals import import_undone
from conversations.transfer.undoing.outcome import Outcome
from conversations.transfer.undoing.trimming import Trimming
from ctxkit import locks

AT_ONCE = 50


def undo_some(upload: Upload, actor: str) -> bool:
    """Whether there were any left."""
    ours = ImportedChange.objects.filter(upload=upload).order_by("pk")
    if not (pks := set(ours.values_list("conversation", flat=True)[:AT_ONCE])):
        return False
    stored = defaultdict(list)
    for pk, change in ours.filter(conversation__in=pks).values_list("conversation", "change"):
        stored[pk].append(change)
    changes = {pk: Change.of(each) for pk, each in stored.items()}
    _delete_untouched(upload, actor, {pk: change for pk, change in changes.items() if change.created})
    for pk in set(ours.filter(conversation__in=pks).values_list("conversation", flat=True)):
        _trim(upload, actor, pk)
    return True


def _delete_untouched(upload: Upload, actor: str, changes: dict[UUID, Change]) -> None:
    """Delete those conversations that hold only what the import put there."""
    calls = defaultdict(set)
    for pk, call in Exchange.objects.filter(conversation__in=changes).values_list("conversation", "pk"):
        calls[pk].add(call)
    others = ImportedChange.objects.filter(conversation=OuterRef("pk")).exclude(upload=upload)
    unshared = Conversation.objects.filter(~Exists(others))
    untouched = [
        each
        for each in unshared.filter(pk__in=changes)
        .only("user_id", "next_serial")
        .annotate(size=Count("messages"))
        if len(set(changes[each.pk].messages)) == each.next_serial
        and calls[each.pk] <= set(changes[each.pk].calls)
    ]
    if not untouched:
        return
    _log(upload, actor, untouched)  # First, so that a crash cannot leave a deletion out of the log.
    # The filter is applied again under the users' locks, so a conversation that has just had a call stays.
    counted = (
        Exchange.objects.filter(conversation=OuterRef("pk")).values("conversation").annotate(n=Count("pk"))
    )
    as_read = (
        Q(pk=each.pk, next_serial=each.next_serial, call_count=len(calls[each.pk])) for each in untouched
    )
    deletion.delete_conversations(
        unshared.alias(call_count=Coalesce(Subquery(counted.values("n")), 0)).filter(reduce(or_, as_read))
    )
    left = Conversation.objects.only("pk").in_bulk(changes)
    gone = [each for each in untouched if each.pk not in left]
    messages, call_count = sum(each.size for each in gone), sum(len(calls[each.pk]) for each in gone)
    Outcome(conversations=len(gone), messages=messages, calls=call_count).add_to(upload)


def _trim(upload: Upload, actor: str, pk: UUID) -> None:
    is_finished = False
    while not is_finished and Conversation.objects.filter(pk=pk).exists():
        locks.pause()
        with locked_conversation(pk) as conversation:
            trimming = Trimming(upload, conversation)
            is_finished = trimming.step()
            trimming.outcome.add_to(upload)
            if trimming.outcome.messages or trimming.outcome.calls or trimming.outcome.conversations:
                _log(upload, actor, [conversation])


def _log(upload: Upload, actor: str, conversations: Sequence[Conversation]) -> None:
    subjects = [(each.user_id, each.pk) for each in conversations]
    import_undone.send(Upload, upload=upload, actor=actor, subjects=subjects)
