"""What is kept for an app that keeps usage only: labels, times and charges, and nothing that was said."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from uuid import NAMESPACE_OID, UUID, uuid4, uuid5

from django.utils import timezone

from conversations.formats.records import CallIn, ConversationIn, MessageIn
from conversations.models import Conversation, Message
from conversations.models.app import usage_only_apps
from conversations.recording import billing, digests, editing, journal
from conversations.recording.drafts import Draft
from conversations.recording.match.merging import MORE_THAN_A_GREETING
from conversations.recording.match.messages import Incoming, MessageRef
from conversations.recording.match.repeats import ROW_KEY
from costs import ledger
from costs.models import Charge
from costs.usage import Usage
from ctxkit import bulk, locks
from ctxkit.errors import Refused
from ctxkit.selects import lists

NOT_STORED = "This app keeps usage only, so nothing that was said was stored."


def require_content(conversation: Conversation) -> None:
    if conversation.keeps_usage_only:
        raise Refused(
            f"The app {conversation.app!r} keeps usage only, so ctxadmin holds no history for it.", status=409
        )


def kept_of_call(record: CallIn) -> CallIn:
    """With no request, a reply is read for its price and never stored. An error may quote the request."""
    if not _applies_to(record):
        return record
    if (
        record.request
        or (record.response and record.response.content)
        or (record.error and record.error.message)
    ):
        _warn(record)
    error = record.error and record.error.model_copy(update={"message": ""})
    note = record.gateway and record.gateway.model_copy(update={"sent": None, "rejection": ""})
    return record.model_copy(update={"request": None, "error": error, "gateway": note, "is_usage_only": True})


def kept_of_conversation(record: ConversationIn) -> ConversationIn:
    empty = {"title": "", "system_prompt": "", "tools": [], "metadata": {}, "messages": []}
    if any(getattr(record, name) for name in empty):
        _warn(record)
    times = [message.created_at for message in record.messages if message.created_at]
    known = {
        "created_at": record.created_at or min(times, default=None),
        "last_updated": record.last_updated or max(times, default=None),
        "model": record.model or next((each.model for each in reversed(record.messages) if each.model), ""),
    }
    return record.model_copy(update=empty | known)


def id_of(record: ConversationIn) -> str | UUID | None:
    """No stored message can show that a record with no id came before, so its opening gives it one."""
    if record.id or record.session_id or not record.messages:
        return record.id
    opening = [_mark(row) for row in _rows(record.messages[:MORE_THAN_A_GREETING], timezone.now())]
    return uuid5(NAMESPACE_OID, json.dumps([record.user_id, record.app, opening]))


def bill_appended(draft: Draft, messages: Sequence[MessageIn]) -> None:
    """Each takes the alias that it would have in a post of the whole conversation."""
    pk, unbilled = draft.conversation.pk, []
    rows = {row: row.posted.usage for row in _rows(messages, timezone.now()) if row.posted.usage}
    outputs = {Usage.read(usage).billed_tokens().output for usage in rows.values()}
    alike = Charge.objects.filter(conversation_id=pk, output_tokens__in=outputs)
    taken, seen = set(alike.values_list("alias", flat=True)), Counter[int]()
    for row in rows:
        while (alias := _next_alias(pk, row, seen)) in taken:
            pass
        unbilled.append((row, (f"{ROW_KEY}{uuid4().hex}", alias)))
    _bill(draft, unbilled, {})


def bill_posted(draft: Draft, record: ConversationIn) -> None:
    """Posting the same messages again charges nothing.

    A charge has the key that it would have if its message were stored, so changing the setting bills nothing
    twice. Its alias leaves out the message's place, to know it in a post that lacks the oldest messages.
    """
    conversation, unbilled, repeated = draft.conversation, [], []
    stored = defaultdict(list)
    with_charges = Message.objects.filter(conversation=conversation).exclude(charge=None)
    for digest, charge_id in with_charges.values_list("digest", "charge"):
        stored[digest].append(charge_id)
    charges = Charge.objects.filter(conversation_id=conversation.pk, is_partial=False)
    keys, seen = set(charges.values_list("key", flat=True)), Counter[int]()
    rows = (row for row in _rows(record.messages, record.created_at or timezone.now()) if row.posted.usage)
    aliases = {row: _next_alias(conversation.pk, row, seen) for row in rows}
    by_alias = _billed_as(aliases.values())
    for row, alias in aliases.items():
        key, alike = billing.row_key(conversation, row.message), stored[row.message.digest]
        if billed := alike.pop() if alike else by_alias.get(alias):
            repeated.append(billed)
        else:
            unbilled.append((row, (alias if key in keys else key, alias)))
    with ledger.locked(conversation.user_id):
        journal.note_repeated_charges(repeated)
    _bill(draft, unbilled, record.tags)


def _next_alias(conversation_id: UUID, row: billing.Row, seen: Counter[int]) -> str:
    """`seen` counts the messages that are alike."""
    seen[mark := _mark(row)] += 1
    return f"{ROW_KEY}{digests.of_value([str(conversation_id), mark, seen[mark]]):x}"


def _billed_as(aliases: Collection[str]) -> dict[str, int]:
    """A message's own partial charge is left out, so that the message can complete it."""
    charges = Charge.objects.filter(alias__gt="").exclude(is_partial=True, key__startswith=ROW_KEY)
    found = (charges.filter(alias__in=some).values_list("alias", "pk") for _, some in lists(aliases))
    return {alias: pk for pairs in found for alias, pk in pairs}


def _bill(draft: Draft, rows: Sequence[tuple[billing.Row, tuple[str, str]]], tags: dict[str, str]) -> None:
    pk = draft.conversation.pk
    for start in range(0, len(rows), billing.AT_ONCE):
        locks.pause()
        with ledger.locked(draft.conversation.user_id):
            charges = billing.bill_unstored(draft, dict(rows[start : start + billing.AT_ONCE]), tags)
            bulk.update(Charge, {charge.pk: {"conversation_id": pk} for charge in charges})
            editing.recount_costs([pk])


def _applies_to(record: CallIn) -> bool:
    if record.app in usage_only_apps:
        return True
    if record.app or not (record.session_id and usage_only_apps):
        return False
    # A call that names no app belongs to that of its conversation.
    session = Conversation.objects.filter(user_id=record.user_id, session_id=record.session_id)
    return session.values_list("app", flat=True).first() in usage_only_apps


def _warn(record: CallIn | ConversationIn) -> None:
    if NOT_STORED not in record.warnings:
        record.warnings.append(NOT_STORED)


def _rows(messages: Sequence[MessageIn], at: datetime) -> Iterator[billing.Row]:
    for place, message in enumerate(messages):
        digest = Incoming.of(message.role, message.content).digest
        yield billing.Row(message, MessageRef(None, place, message.role, digest, None, at))


def _mark(row: billing.Row) -> int:
    at, usage = row.posted.created_at, row.posted.usage or {}
    counts = [usage.get("input_tokens"), usage.get("output_tokens")]
    return digests.of_value([row.message.digest, at and at.timestamp(), counts])
