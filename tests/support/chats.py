"""Conversations for tests, stored by the real writer."""

from itertools import count, cycle

from conversations.ingest.records import ConversationIn
from conversations.ingest.writer import save_conversation

_sessions = count(1)


def saved_chat(*said, **fields):
    """The user and the assistant take turns. Each of `said` is a content, or a dict of a message's fields."""
    messages = [
        {"role": role, **(item if isinstance(item, dict) else {"content": item})}
        for role, item in zip(cycle(["user", "assistant"]), said)
    ]
    record = {"user_id": "u", "session_id": f"s{next(_sessions)}", "messages": messages, **fields}
    conversation = save_conversation(ConversationIn.model_validate(record)).conversation
    conversation.refresh_from_db()
    return conversation
