"""Keeps the search entries in step with conversations. Call these in the transaction that made the change.

Writers wait while text enters or leaves the trigram index. So each call here does only so much at once, and
leaves the rest to a job in `backlog`.
"""

from collections.abc import Collection, Iterable
from uuid import UUID

from django.db.models.functions import Length

from conversations.models import Conversation, Message, SearchEntry
from conversations.search import backlog
from conversations.search.folding import searchable
from ctxkit import bulk

CHARACTERS_AT_ONCE = 300_000
ENTRY_CHARACTERS = 50  # What an entry counts for, besides its text.
BATCH = 1000


def index(messages: Iterable[Message], conversations: Iterable[Conversation] = ()) -> None:
    """Add new messages, and the title and ids of new conversations."""
    entries = [SearchEntry(conversation_id=new.pk, text=_heading(new)) for new in conversations]
    room, later = CHARACTERS_AT_ONCE, []
    for message in messages:
        if not message.content:
            continue
        if len(message.content) <= room:
            text = searchable(message.content)
            room -= len(text) + ENTRY_CHARACTERS
            if room >= 0:
                entries.append(
                    SearchEntry(conversation_id=message.conversation_id, message_id=message.pk, text=text)
                )
                continue
        later.append((message.conversation_id, message.pk))
    bulk.insert(entries)
    backlog.add(later)


def retitle(conversation: Conversation) -> None:
    """Follow a change of title, user or session."""
    SearchEntry.objects.filter(conversation=conversation, message=None).update(text=_heading(conversation))


def reindex_message(message: Message) -> None:
    """Follow an edit of one message."""
    unindex([message.pk])
    index([message])


def unindex(message_ids: Collection[UUID]) -> None:
    """Take messages out. Call it before they are deleted, or every entry is read to find theirs."""
    ids = list(message_ids)
    found: list[tuple[int, int]] = []
    for start in range(0, len(ids), BATCH):
        batch = ids[start : start + BATCH]
        backlog.discard(batch)
        entries = SearchEntry.objects.filter(message__in=batch)
        stored = list(Message.objects.filter(pk__in=batch).values_list("conversation", flat=True))
        if len(stored) == len(batch):
            entries = entries.filter(conversation__in=set(stored))
        found += entries.values_list("pk", Length("text"))
    _remove(found)


def reindex(conversation: Conversation) -> None:
    """Follow any edit or deletion."""
    messages = conversation.messages.order_by("position")
    backlog.discard(messages.values("pk"))
    _remove(SearchEntry.objects.filter(conversation=conversation).values_list("pk", Length("text")))
    index(messages.only("conversation", "content").iterator(BATCH), [conversation])


def _remove(entry_lengths: Iterable[tuple[int, int]]) -> None:
    room, now, later = CHARACTERS_AT_ONCE, list[int](), list[int]()
    for pk, length in entry_lengths:
        room -= length + ENTRY_CHARACTERS
        (now if room >= 0 else later).append(pk)
    SearchEntry.objects.filter(pk__in=now).delete()
    backlog.remove_later(later)


def _heading(conversation: Conversation) -> str:
    return searchable("\n".join([conversation.title, conversation.user_id, conversation.session_id or ""]))
