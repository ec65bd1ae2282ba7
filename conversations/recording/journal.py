"""Noting what an import writes, in the transaction that writes it, so that it can be undone.

The notes hold ids, labels, counts and digests, and never text. Outside an import nothing is noted, except
that a repeat of what an import brought is marked, since undoing the import must then keep it.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby, takewhile
from typing import Any, Self
from uuid import UUID

from conversations.formats.records import UNKNOWN_USER
from conversations.models import (
    Agent,
    Conversation,
    ConversationTag,
    Exchange,
    Feedback,
    ImportedChange,
    ImportedCharge,
    ImportedObject,
    Policy,
)
from conversations.recording import digests
from conversations.recording.drafts import Draft
from conversations.recording.match.messages import MessageRef
from conversations.recording.match.repeats import ROW_KEY
from conversations.recording.match.transcript import Transcript
from costs.models import Charge
from ctxkit import bulk

BATCH = 500
PLAIN_COLUMNS = ("app", "model", "is_model_assumed", "near_window", "created_at", "last_updated")
TEXT_COLUMNS = ("title", "own_system_prompt", "own_tools", "metadata", "prompt")

_upload: ContextVar[int | None] = ContextVar("upload", default=None)


@dataclass
class Change:
    """What was done to one conversation. Messages are named by their serials, and calls by their ids."""

    created: bool = False
    messages: list[int] = field(default_factory=list)
    calls: list[int] = field(default_factory=list)
    feedback: list[int] = field(default_factory=list)
    repeated_feedback: list[int] = field(default_factory=list)
    repeated_messages: list[int] = field(default_factory=list)
    repeated_calls: list[int] = field(default_factory=list)
    # Each is the conversation's revision, the messages that were superseded, and those that took their place.
    replacements: list[list[Any]] = field(default_factory=list)
    earlier_charges: list[list[int]] = field(default_factory=list)  # Each is a message and its charge.
    policies: list[int] = field(default_factory=list)
    # By name: the earlier value, or None if that was text, and a digest of the new value.
    columns: dict[str, list[Any]] = field(default_factory=dict)
    tags: list[int] = field(default_factory=list)  # Digests.

    @classmethod
    def of(cls, stored: Iterable[dict[str, Any]]) -> Self:
        """All of these as one. They are in the order in which they were made."""
        total = cls()
        for change in stored:
            for name, value in change.items():
                if name == "created":
                    total.created = True
                elif name == "columns":
                    total.columns |= {
                        column: [total.columns.get(column, pair)[0], pair[1]]
                        for column, pair in value.items()
                    }
                else:
                    getattr(total, name).extend(value)
        return total

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}


@contextmanager
def importing(upload_id: int) -> Iterator[None]:
    token = _upload.set(upload_id)
    try:
        yield
    finally:
        _upload.reset(token)


def note_drafts(drafts: Sequence[Draft]) -> None:
    """Call it when their messages are stored, and their tags are not yet."""
    if _upload.get() is not None:
        _insert((draft.conversation.pk, _change_of(draft)) for draft in drafts)


def note_calls(added: Iterable[Exchange]) -> None:
    if _upload.get() is not None:
        by_conversation = groupby(added, lambda call: call.conversation_id)
        _insert((pk, Change(calls=[call.pk for call in calls])) for pk, calls in by_conversation)


def note_repeated_calls(calls: Iterable[Exchange]) -> None:
    for pk, some in groupby(calls, lambda call: call.conversation_id):
        _note_repeat(pk, Change(repeated_calls=[call.pk for call in some]))


def note_repeated_messages(conversation: Conversation, messages: Iterable[MessageRef]) -> None:
    """Those that have no id yet are new, and are passed over."""
    if serials := [message.serial for message in messages if message.id]:
        _note_repeat(conversation.pk, Change(repeated_messages=serials))


def note_feedback(feedback: Feedback, *, is_added: bool) -> None:
    assert feedback.conversation_id
    if not is_added:
        _note_repeat(feedback.conversation_id, Change(repeated_feedback=[feedback.pk]))
    elif _upload.get() is not None:
        _insert([(feedback.conversation_id, Change(feedback=[feedback.pk]))])


def note_created(**row: Agent | Policy) -> None:
    """Give it `agent` or `policy`."""
    if (upload_id := _upload.get()) is not None:
        ImportedObject.objects.create(upload_id=upload_id, **row)


def note_policy(conversation: Conversation) -> None:
    """It had no policy of its own, and has been given one."""
    if _upload.get() is not None and conversation.policy_id:
        _insert([(conversation.pk, Change(policies=[conversation.policy_id]))])


def note_charges(added: Iterable[Charge]) -> None:
    if (upload_id := _upload.get()) is not None:
        bulk.insert([ImportedCharge(upload_id=upload_id, charge_id=each.pk, is_added=True) for each in added])


def note_repeated_charges(pks: Iterable[int | None]) -> None:
    repeated, upload_id = sorted(set(filter(None, pks))), _upload.get()
    for some in (repeated[start : start + BATCH] for start in range(0, len(repeated), BATCH)):
        if upload_id is None:
            ImportedCharge.objects.filter(charge__in=some).update(is_shared=True)
        else:
            rows = [ImportedCharge(upload_id=upload_id, charge_id=pk) for pk in some]
            ImportedCharge.objects.bulk_create(rows, ignore_conflicts=True)


def note_amendments(pks: Collection[int]) -> None:
    """Call it before the changes to these charges are saved."""
    if (upload_id := _upload.get()) is not None and pks:
        note_repeated_charges(pks)
        first = ImportedCharge.objects.filter(upload=upload_id, is_added=False, earlier__isnull=True)
        for note in first.filter(charge__in=pks).select_related("charge"):
            note.earlier = _earlier(note.charge)
            note.save(update_fields=["earlier"])


def note_replaced_row(row_id: int, charge: Charge) -> None:
    """An imported call's charge takes the place of a row's. That counts as a correction of the row's."""
    if (upload_id := _upload.get()) is None:
        return
    row = Charge.objects.filter(pk=row_id, key__startswith=ROW_KEY).first()
    ours = ImportedCharge.objects.filter(upload=upload_id)
    if row is None or not ours.filter(charge=charge, is_added=True).exists():
        return
    before = ours.filter(charge=row).first() or ImportedCharge()
    ImportedCharge.objects.filter(charge=row).exclude(upload=upload_id).update(charge=charge)
    ours.filter(charge=charge).update(is_shared=before.is_shared)
    if not before.is_added:
        ours.filter(charge=charge).update(is_added=False, earlier=before.earlier or _earlier(row))


def digest_of(value: object) -> int:
    return digests.of_value(json.dumps(_plain(value), sort_keys=True))


def _insert(changes: Iterable[tuple[UUID, Change]]) -> None:
    upload_id = _upload.get()
    bulk.insert(
        [
            ImportedChange(upload_id=upload_id, conversation_id=pk, change=each.stored())
            for pk, each in changes
        ]
    )


def _note_repeat(pk: UUID, change: Change) -> None:
    """All routes but imports share one row, which a conversation needs only if an import has changed it."""
    notes = ImportedChange.objects.filter(conversation=pk)
    if _upload.get() is not None:
        _insert([(pk, change)])
    elif notes.exists():
        note = notes.filter(upload=None).first() or ImportedChange(conversation_id=pk)
        both = Change.of([note.change, change.stored()]).stored()
        note.change = {name: sorted(set(ids)) for name, ids in both.items()}
        note.save()


def _change_of(draft: Draft) -> Change:
    change = Change(draft.is_new, [message.serial for message in draft.transcript.added])
    if draft.is_new:
        return change
    change.replacements = [[draft.conversation.revision, *each] for each in _replacements(draft.transcript)]
    change.earlier_charges = [
        [message.serial, message.charge_id]
        for message, charge in draft.billed.items()
        if message.charge_id not in (None, charge and charge.pk) and message.charge_id
    ]
    for name, value in draft.changed_columns.items():
        was = draft.stored_columns(name)[name]
        if name in PLAIN_COLUMNS or name in TEXT_COLUMNS:
            change.columns[name] = [None if was and name in TEXT_COLUMNS else _plain(was), digest_of(value)]
    if tags := {pair for each in draft.tags for pair in each.items()}:
        known = ConversationTag.objects.filter(conversation=draft.conversation.pk).values_list("key", "value")
        change.tags = list(map(digest_of, tags - set(known)))
    return change


def _replacements(transcript: Transcript) -> Iterator[list[list[int]]]:
    originals = transcript.originals

    def was_at(message: MessageRef) -> int:
        position: int = originals.get(message, {}).get("position", message.position)
        return position

    gone = [each for each, was in originals.items() if each.superseded and was.get("superseded") is False]
    if not gone:
        return
    new = {*transcript.added, *(each for each, was in originals.items() if was.get("superseded"))}
    after = {was_at(each): at + 1 for at, each in enumerate(transcript.messages) if each not in new}
    for _, run in groupby(enumerate(sorted(gone, key=was_at)), lambda pair: was_at(pair[1]) - pair[0]):
        old = [message for _, message in run]
        instead = takewhile(new.__contains__, transcript.messages[after.get(was_at(old[0]) - 1, 0) :])
        yield [[each.serial for each in old], [each.serial for each in instead]]


def _earlier(charge: Charge) -> dict[str, Any]:
    plain = ("key", "alias", "app", "model", "agent", "usage", "is_partial", "created_at")
    return {name: _plain(getattr(charge, name)) for name in plain} | {
        "conversation_id": charge.conversation_id and str(charge.conversation_id),
        "tag_keys": sorted(map(digest_of, charge.tags)),
        "had_user": charge.user_id != UNKNOWN_USER,
    }


def _plain(value: Any) -> Any:
    return value.astimezone(UTC).isoformat() if isinstance(value, datetime) else value
