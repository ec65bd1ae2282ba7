"""Writing the changes of drafts: conversations, messages and search entries, each table at once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any
from uuid import UUID, uuid4

from django.db.models import F
from django.utils.text import Truncator

from conversations import search
from conversations.context import mask
from conversations.formats.records import as_uuid
from conversations.models import Conversation, ConversationTag, Message
from conversations.recording import journal
from conversations.recording.drafts import Draft
from conversations.recording.match.messages import MessageRef
from conversations.signals import messages_added
from costs.models import Charge
from ctxkit import bulk

TITLE_LENGTH = 80
BATCH = 900

_SHIFTED = ("position", "turn")


def save(drafts: Sequence[Draft]) -> None:
    for draft in drafts:
        draft.transcript.renumber()
    _update_messages(drafts)
    _give_ids([message for draft in drafts for message in draft.transcript.added])
    rows = {draft: [_row(draft, message) for message in draft.transcript.added] for draft in drafts}
    for draft in drafts:
        _count(draft, rows[draft])
        if not draft.is_new and (changed := draft.changed_columns):
            bulk.update(Conversation, {draft.conversation.pk: changed})
            if "title" in changed:
                search.retitle(draft.conversation)
    new = [draft.conversation for draft in drafts if draft.is_new]
    added = [row for draft in drafts for row in rows[draft]]
    bulk.insert(new)
    bulk.insert(added)
    search.index(added, new)
    delete_messages([message.id for draft in drafts for message in draft.transcript.removed if message.id])
    journal.note_drafts(drafts)
    ConversationTag.objects.add((draft.conversation.pk, tags) for draft in drafts for tags in draft.tags)
    for draft in drafts:
        draft.mark_stored()
        draft.transcript.mark_stored()
        draft.billed, draft.tags = {}, []
        if rows[draft]:
            messages_added.send(Conversation, conversation=draft.conversation)


def delete_messages(pks: Sequence[UUID]) -> None:
    for start in range(0, len(pks), BATCH):
        search.unindex(pks[start : start + BATCH])
        Message.objects.filter(pk__in=pks[start : start + BATCH]).only("pk").delete()


def title_of(questions: Iterable[str]) -> str:
    """The opening of the first of these that has any text."""
    text = next((text for text in questions if text and not text.isspace()), "")
    # Combining marks do not count towards the length, and could otherwise overflow the column.
    return Truncator(" ".join(mask(text[:1000]).split())[: 4 * TITLE_LENGTH]).chars(TITLE_LENGTH)


def _give_ids(messages: Sequence[MessageRef]) -> None:
    """An application's own UUID is kept, if it is free."""
    posted = [(each, each.incoming.posted.id) for each in messages if each.incoming and each.incoming.posted]
    wanted = {pk: message for message, given in reversed(posted) if given and (pk := as_uuid(given))}
    if wanted:
        for pk in wanted.keys() - Message.objects.only("pk").in_bulk(wanted).keys():
            wanted[pk].id = pk
    for message in messages:
        message.id = message.id or uuid4()


def _row(draft: Draft, message: MessageRef) -> Message:
    incoming = message.incoming
    assert incoming
    message.tokens = incoming.tokens
    columns: dict[str, Any] = {}
    if posted := incoming.posted:
        columns = {
            name: getattr(posted, name) for name in ("metadata", "pinned", "input_tokens", "output_tokens")
        }
        columns["model_used"] = posted.model
    if charge := draft.billed.get(message):
        columns |= _billing(charge)
        message.charge_id = charge.pk
    return Message(
        id=message.id,
        conversation_id=draft.conversation.pk,
        serial=message.serial,
        position=message.position,
        turn=message.turn,
        role=message.role,
        content=incoming.text,
        content_blocks=None if isinstance(incoming.content, str) else incoming.content,
        tokens=message.tokens,
        created_at=message.created_at,
        superseded=message.superseded,
        digest=message.digest,
        form=message.form,
        after_gap=message.after_gap,
        **columns,
    )


def _billing(charge: Charge | None) -> dict[str, Any]:
    return {
        "charge_id": charge and charge.pk,
        "model_used": charge.model if charge else "",
        "input_tokens": charge and charge.prompt_tokens,
        "output_tokens": charge and charge.output_tokens,
    }


def _update_messages(drafts: Sequence[Draft]) -> None:
    """Messages that changed alike, such as all those behind an insertion, share a statement."""
    alike: dict[tuple[tuple[str, Any], ...], list[UUID]] = defaultdict(list)
    for draft in drafts:
        for message, originals in draft.transcript.originals.items():
            change = tuple(
                (name, now - was if name in _SHIFTED else now)
                for name, was in sorted(originals.items())
                if (now := getattr(message, name)) != was
            )
            assert message.id
            alike[change].append(message.id)
    for change, pks in alike.items():
        columns = {name: F(name) + value if name in _SHIFTED else value for name, value in change}
        for start in range(0, len(pks) if change else 0, BATCH):
            Message.objects.filter(pk__in=pks[start : start + BATCH]).update(**columns)
    billed = {message: charge for draft in drafts for message, charge in draft.billed.items() if message.id}
    bulk.update(Message, {message.id: _billing(charge) for message, charge in billed.items()})


def _count(draft: Draft, added: Sequence[Message]) -> None:
    """Bring the conversation's own columns up to date."""
    conversation, transcript = draft.conversation, draft.transcript
    conversation.message_count, conversation.next_serial = len(transcript), transcript.next_serial
    conversation.revision += transcript.is_revised
    conversation.unchecked_changes += 1
    conversation.token_count += sum(row.tokens for row in added if not row.superseded)
    removed = set(transcript.removed)
    for message in removed.union(transcript.originals):
        was_current = not transcript.originals.get(message, {}).get("superseded", message.superseded)
        is_current = not message.superseded and message not in removed
        conversation.token_count += message.tokens * (is_current - was_current)
    times = [row.created_at for row in added]
    conversation.created_at = min([conversation.created_at, *times])
    conversation.last_updated = max([conversation.last_updated, draft.session.last_updated, *times])
    incoming = [(each, each.incoming) for each in transcript.added if each.incoming]
    conversation.has_secret = conversation.has_secret or any(source.has_secret for _, source in incoming)
    if not conversation.title:
        conversation.title = title_of(source.text for each, source in incoming if each.starts_turn)
