"""Saving whole conversations and appending messages. `calls` does the same for model calls."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone
from django.utils.functional import cached_property

from conversations.formats.records import MAX_MESSAGES, ConversationIn, MessageIn, as_uuid
from conversations.models import Conversation, Message, Redaction
from conversations.models.app import usage_only_apps
from conversations.recording import billing, journal, loading, slicing, store, usage_only
from conversations.recording.drafts import Draft
from conversations.recording.match import merging, redactions
from conversations.recording.match.messages import Incoming, MessageRef
from conversations.recording.match.repeats import SAME_CALL_WITHIN
from conversations.recording.match.sessions import Session
from conversations.recording.prepare import prepare_messages
from costs import ledger
from ctxkit import locks
from ctxkit.errors import Refused

APPENDING_TAIL = 50  # Stored messages that are read, to number what is added after them.
OPENING = 8  # Messages by which the database narrows down the conversations that a record may be.


@dataclass
class Saved:
    conversation: Conversation
    created: bool = False
    added: int = 0
    superseded: int = 0
    placed: list[MessageRef | None] = field(default_factory=list)  # None for what an operator has deleted.
    is_usage_only: bool = False  # No message was stored.

    @cached_property
    def messages(self) -> list[Message | None]:
        """One for each of the record's, with only its id and place."""
        return [
            Message(pk=each.id, conversation=self.conversation, serial=each.serial, position=each.position)
            if each
            else None
            for each in self.placed
        ]


def save_conversation(record: ConversationIn, *, recognise: bool = True) -> Saved:
    """Saving a record again adds nothing. With `recognise`, one that has no id is known by its messages."""
    messages, now = prepare_messages(record.messages), timezone.now()
    if usage_only_apps and _app_of(record, messages if recognise else []) in usage_only_apps:
        return _save_usage(record, recognise)
    begun: Draft | None = None  # What a head start has stored.
    created, added = False, 0
    for attempt in count():
        likely = _find(record, [], begun) if len(messages) > loading.READ_EARLY_FROM else None
        early = loading.read_early([likely], tail=MAX_MESSAGES) if likely else None
        with ledger.locked(record.user_id):
            found = _find(record, messages if recognise else [], begun)
            draft = _open(found, MAX_MESSAGES if messages else 0, early) if found else _start(record)
            _adopt(draft, record)
            kept = draft.session.without_redacted(messages)
            has_calls = found is not None and bool(messages) and found.exchanges.exists()
            new = list(filter(None, kept))
            merged = merging.merge(draft.transcript, new, record.created_at or now, has_calls=has_calls)
            if attempt >= slicing.MOST_HEAD_STARTS or not slicing.needs_head_start(draft):
                placed = iter(merged.placed[index] for index in range(len(new)))
                saved = Saved(draft.conversation, created or draft.is_new, added, merged.superseded)
                saved.added += len(draft.transcript.added)
                saved.placed = [next(placed) if each else None for each in kept]
                rows = _rows(new, merged)
                journal.note_repeated_messages(draft.conversation, merged.placed.values())
                _store(draft, rows[: billing.AT_ONCE], record.tags)
                break
        if stored := slicing.head_start(draft):
            begun, created, added = draft, created or found is None, added + stored
    for start in range(billing.AT_ONCE, len(rows), billing.AT_ONCE):
        locks.pause()
        with locked_conversation(saved.conversation.pk) as saved.conversation:
            _store(_open(saved.conversation, 0), rows[start : start + billing.AT_ONCE], record.tags)
    return saved


def append(conversation_id: object, messages: Sequence[MessageIn]) -> Saved:
    if usage_only_apps:
        with locked_conversation(conversation_id) as conversation:
            draft = _open(conversation, 0)
        if conversation.keeps_usage_only:
            usage_only.bill_appended(draft, messages)
            return Saved(conversation, placed=[None] * len(messages), is_usage_only=True)
    placed: list[MessageRef | None] = []
    added = 0
    for some in slicing.slices(prepare_messages(messages)):
        for message in some:
            message.measure()
        locks.pause()
        with locked_conversation(conversation_id) as conversation:
            draft = _open(conversation, APPENDING_TAIL)
            draft.transcript.check_room(len(messages) - len(placed))
            ends_live = not placed and _ends_in_live_reply(draft, some)
            merged = merging.append(draft.transcript, some, timezone.now(), ends_live=ends_live)
            added += len(draft.transcript.added)
            _store(draft, _rows(some, merged), {})
        placed += merged.placed.values()
    return Saved(conversation, added=added, placed=placed)


def add_superseded(conversation: Conversation, versions: Sequence[tuple[int, MessageIn]]) -> Saved:
    """Keep each message as a superseded version of what stands at that position, unless it is there."""
    saved = Saved(conversation)
    if not versions:
        return saved
    messages = prepare_messages([message for _, message in versions])
    with locked_conversation(conversation.pk) as conversation:
        draft = _open(conversation, MAX_MESSAGES)
        transcript, merged = draft.transcript, merging.Merged()
        kept = draft.session.without_redacted(messages)
        for index, ((position, _), message) in enumerate(zip(versions, messages, strict=True)):
            if kept[index] is message:
                at = message.given_time or conversation.created_at
                merged.placed[index] = transcript.revive(position, message) or transcript.create(message, at)
        for index, placed in merged.placed.items():
            transcript.set_aside(versions[index][0], [placed])
        saved.placed = [merged.placed.get(index) for index in range(len(messages))]
        journal.note_repeated_messages(conversation, merged.placed.values())
        _store(draft, _rows(messages, merged), {})
    return saved


@contextmanager
def locked_conversation(pk: object) -> Iterator[Conversation]:
    """The conversation as it is under its user's lock."""
    rows = Conversation.objects.filter(pk=str(pk))
    while (user_id := rows.values_list("user_id", flat=True).first()) is not None:
        with ledger.locked(user_id):
            if conversation := rows.filter(user_id=user_id).first():  # An operator may have moved it.
                yield conversation
                return
    raise Refused("There is no such conversation.", status=404)


def _ends_in_live_reply(draft: Draft, messages: Sequence[Incoming]) -> bool:
    """Whether the transcript's last message is one of these, and a call has only just brought it."""
    last = [
        each for each in draft.transcript.messages[-1:] if each.digest in {one.digest for one in messages}
    ]
    recent = draft.conversation.exchanges.filter(created_at__gte=timezone.now() - SAME_CALL_WITHIN)
    return any(recent.filter(reply=each.id).exists() for each in last)


def _app_of(record: ConversationIn, messages: Sequence[Incoming]) -> str:
    found = None if record.app else _find(record, messages, None)
    return found.app if found else record.app


def _save_usage(record: ConversationIn, recognise: bool) -> Saved:
    kept = usage_only.kept_of_conversation(record)
    with ledger.locked(record.user_id):
        found = _find(record, prepare_messages(record.messages) if recognise else [], None)
        if recognise and not found:
            kept.id = usage_only.id_of(record)
            found = _find(kept, [], None)
        draft = _open(found, 0) if found else _start(kept)
        _adopt(draft, kept)
        store.save([draft])
    usage_only.bill_posted(draft, record)
    draft.conversation.refresh_from_db(fields=["cost_nanos", "unpriced_calls"])
    return Saved(draft.conversation, not found, placed=[None] * len(record.messages), is_usage_only=True)


def _open(conversation: Conversation, tail: int, early: loading.ReadEarly | None = None) -> Draft:
    return loading.open_drafts([conversation], tail=tail, with_calls=False, early=early)[0]


def _rows(messages: Sequence[Incoming], merged: merging.Merged) -> list[billing.Row]:
    return [
        billing.Row(each.posted, merged.placed[index], merged.replaced.get(index))
        for index, each in enumerate(messages)
        if each.posted and each.posted.usage and index in merged.placed
    ]


def _store(draft: Draft, rows: Sequence[billing.Row], tags: dict[str, str]) -> None:
    charges = billing.bill(draft, rows, tags) if rows else None
    if draft.transcript.added:
        draft.note_whole_size()
    store.save([draft])
    if charges and charges.amend():
        draft.conversation.refresh_from_db(fields=["cost_nanos", "unpriced_calls"])


def _find(record: ConversationIn, messages: Sequence[Incoming], begun: Draft | None) -> Conversation | None:
    own = Conversation.objects.filter(user_id=record.user_id)
    pk = begun.conversation.pk if begun else as_uuid(record.id)
    session = record.session_id or (str(pk) if pk else "")
    if pk or session:
        by_id = own.filter(pk=pk).first() if pk else None
        return by_id or own.filter(session_id=session).first()
    return _with_messages(own.filter(session_id=None), messages) if messages else None


def _with_messages(chats: QuerySet[Conversation], messages: Sequence[Incoming]) -> Conversation | None:
    """The conversation that this record repeats or has grown from, perhaps with rows that were refused."""
    digests = [each.digest for each in messages[: 2 * OPENING]]
    openings = Message.objects.filter(position=0, digest__in=digests[: merging.MORE_THAN_A_GREETING])
    early = Message.objects.filter(conversation=OuterRef("pk"), position__lt=OPENING, superseded=False)
    opens_alike = Q(pk__in=openings.values("conversation")) & ~Exists(early.exclude(digest__in=digests))
    redacted = Redaction.objects.filter(conversation__in=chats, digest__in=digests)
    for condition in (opens_alike, Q(pk__in=redacted.values("conversation"))):
        for conversation in chats.filter(condition, message_count__lte=len(messages)).order_by(
            "-message_count"
        ):
            draft = _open(conversation, MAX_MESSAGES)
            kept = list(filter(None, draft.session.without_redacted(messages)))
            if merging.is_grown_from(draft.transcript, kept):
                return conversation
    return None


def _start(record: ConversationIn) -> Draft:
    times = [message.created_at for message in record.messages if message.created_at]
    started = record.created_at or min(times, default=timezone.now())
    session = Session(record.user_id, record.session_id, record.app, record.last_updated or started)
    draft = Draft.start(
        session, started, wanted_id=record.id or record.session_id, is_sample=record.is_sample
    )
    draft.conversation.is_archived = record.is_archived
    return draft


def _adopt(draft: Draft, record: ConversationIn) -> None:
    """What a record leaves out stays as it is."""
    draft.name_model(
        record.model or next((each.model for each in reversed(record.messages) if each.model), "")
    )
    draft.tags.append(record.tags)
    for name in ("app", "title", "system_prompt", "tools", "metadata"):
        if value := getattr(record, name):
            scrubbed = (
                value if name in ("app", "tools") else redactions.scrub(draft.session.redactions, value)
            )
            setattr(draft.conversation, name, scrubbed[:500] if name == "title" else scrubbed)
