"""Keeps the search entries in step with conversations. Call these in the transaction that made the change."""

from collections.abc import Iterable
from itertools import islice

from conversations.models import Conversation, Message, SearchEntry
from conversations.search.folding import searchable
from ctxkit import bulk

BATCH = 1000


def index(messages: Iterable[Message], conversations: Iterable[Conversation] = ()) -> None:
    """Add new messages, and the title and ids of new conversations."""
    headings = [SearchEntry(conversation_id=new.pk, text=_heading(new)) for new in conversations]
    said = [
        SearchEntry(conversation_id=new.conversation_id, message_id=new.pk, text=searchable(new.content))
        for new in messages
        if new.content
    ]
    bulk.insert(headings + said)


def retitle(conversation: Conversation) -> None:
    """Follow a change of title, user or session."""
    SearchEntry.objects.filter(conversation=conversation, message=None).update(text=_heading(conversation))


def reindex(conversation: Conversation) -> None:
    """Follow any edit or deletion."""
    SearchEntry.objects.filter(conversation=conversation).delete()
    index([], [conversation])
    messages = conversation.messages.order_by("position").only("conversation", "content").iterator(BATCH)
    while batch := list(islice(messages, BATCH)):
        index(batch)


def _heading(conversation: Conversation) -> str:
    return searchable("\n".join([conversation.title, conversation.user_id, conversation.session_id or ""]))
