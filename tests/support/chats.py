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


def order_talk(turns=40):
    """The order number comes in turn 3, and small talk buries it."""
    said = []
    for turn in range(1, turns + 1):
        said += [
            f"Does the lamp come in shade {turn}?",
            f"Yes, shade {turn} is in stock, in matt and in gloss.",
        ]
    said[4:6] = ["My order number is 48213.", "Thank you, I have found it."]
    return said


def order_chat(turns=40, **fields):
    return saved_chat(*order_talk(turns), **fields)
