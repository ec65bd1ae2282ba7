"""Conversations for tests, stored by the real writer."""

from itertools import count, cycle

from conversations.formats.records import CallIn, ConversationIn
from conversations.recording.calls import record_calls
from conversations.recording.writer import save_conversation
from tests.support.claude import message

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


def forgetful_chat(turns=12, kept=3):
    """A bot that sends its last `kept` turns. It is told an order number, and later asks for it."""
    said = ["Hello, my order number is 48213.", "Thank you, I have found the order."]
    for turn in range(2, turns):
        said += [f"Does the tent come in colour {turn}?", f"Yes, colour {turn} is in stock."]
    said += ["Please cancel my order.", "Could you please tell me your order number?"]
    messages = [{"role": role, "content": text} for role, text in zip(cycle(["user", "assistant"]), said)]
    session = f"s{next(_sessions)}"
    for at in range(1, len(said), 2):
        call = {
            "user_id": "u",
            "session_id": session,
            "latency_ms": 1500,
            "request": {"model": "claude-sonnet-4-6", "messages": messages[max(0, at + 1 - 2 * kept) : at]},
            "response": message(said[at]),
        }
        [recorded] = record_calls([CallIn.model_validate(call)])
    recorded.conversation.refresh_from_db()
    return recorded.conversation
