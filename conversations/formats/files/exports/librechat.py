"""LibreChat's JSON export of a conversation: flat or recursive, with or without its branches."""

from collections.abc import Iterator
from typing import Any

from conversations.formats import openai
from conversations.formats.files.base import Fields
from conversations.formats.files.exports.transcripts import Link, Transcript, as_text, tool_result
from conversations.formats.providers.values import as_object, objects, text_block, thinking_block

NAME = "LibreChat"


def matches(record: Fields) -> bool:
    match record:
        case {"messagesTree": list()} | {"messages": [{"isCreatedByUser": _}, *_]}:
            return True
    return False


def read(record: Fields) -> Iterator[Fields]:
    chat, options = Transcript(), as_object(record.get("options"))
    messages = list(_flattened(record.get("messagesTree") or record.get("messages")))
    links = [
        Link(
            each.get("messageId"),
            each.get("parentMessageId"),
            each.get("createdAt"),
            not each["isCreatedByUser"],
        )
        for each in messages
    ]
    for message in chat.newest_branch(messages, links):
        chat.add(
            "user" if message["isCreatedByUser"] else "assistant",
            list(_content(chat, message)),
            id=message.get("messageId"),
            created_at=message.get("createdAt"),
            model=message.get("model"),
        )
    yield chat.conversation(
        id=record.get("conversationId"),
        user_id=next(filter(None, (each.get("user") for each in [record, options, *messages])), None),
        app=NAME,
        title=record.get("title"),
        model=options.get("model"),
        system_prompt=options.get("promptPrefix"),
        tags=options.get("tags"),
    )


def _flattened(messages: Any) -> Iterator[Fields]:
    for message in objects(messages, "messages"):
        yield message
        yield from _flattened(message.get("children"))


def _content(chat: Transcript, message: Fields) -> Iterator[Fields]:
    yield from (chat.attachment(each.get("filename")) for each in objects(message.get("files"), "files"))
    parts = list(filter(None, message.get("content") or []))
    for part in parts:
        match part:
            case {"type": "text" | "error", "text": {"value": text} | text} | {
                "type": "error",
                "error": text,
            }:
                yield text_block(as_text(text))
            case {"type": "think", "think": {"value": text} | text}:
                yield thinking_block(text)
            case {"type": "tool_call", "tool_call": dict(call)}:
                function = as_object(call.get("function")) or call
                arguments = function.get("args") or function.get("arguments")
                yield openai.tool_use(call.get("id"), function.get("name") or call.get("type"), arguments)
                if function.get("output") is not None:
                    yield tool_result(call.get("id"), function["output"])
            case _:
                yield chat.unknown(part.get("type"))
    if not parts:
        yield text_block(message.get("text"))
