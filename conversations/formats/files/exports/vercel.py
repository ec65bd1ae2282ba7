"""The Vercel AI SDK's `UIMessage`, alone or in a chat. It has no final usage."""

from collections.abc import Iterator
from typing import Any

from conversations.formats import openai
from conversations.formats.files.base import Fields
from conversations.formats.files.exports.transcripts import Transcript, tool_result
from conversations.formats.files.exports.values import first
from conversations.formats.providers.values import as_object, objects, text_block, thinking_block, without

NAME = "Vercel AI SDK"


def matches(record: Fields) -> bool:
    messages = record.get("messages")
    return any(map(_is_message, messages if isinstance(messages, list) else [record]))


def read(record: Fields) -> Iterator[Fields]:
    chat = Transcript()
    labels = {
        "user_id": first(record, "user_id", "userId"),
        "session_id": first(record, "session_id", "chatId", "chat_id"),
    }
    labels = {name: value for name, value in labels.items() if value}
    if "messages" not in record:
        _add(chat, record)
        yield from ({**without(record, "parts", "id"), **labels, **each} for each in chat.messages)
        yield {"warnings": chat.warnings}
        return
    for message in objects(record["messages"], "messages"):
        _add(chat, message)
    labels["created_at"] = first(record, "created_at", "createdAt")
    yield chat.conversation(**without(record, "messages") | labels)


def _is_message(value: Any) -> bool:
    match value:
        case {"role": _, "parts": [{"type": _}, *_]}:
            return True
    return False


def _add(chat: Transcript, message: Fields) -> None:
    if not message.get("parts") and message.get("content"):
        chat.messages.append(message)
        return
    metadata = as_object(message.get("metadata"))
    blocks: list[Fields] = []
    results: list[Fields] = []  # Those of a step's parallel calls follow all of them.
    for part in objects(message.get("parts"), "parts"):
        kind = str(part.get("type"))
        if kind.startswith("tool-") or kind == "dynamic-tool":
            use, *result = _tool(part)
            blocks.append(use)
            results += result
        else:
            blocks += [*results, *_content(chat, part)]
            results = []
    attached = objects(message.get("attachments") or message.get("experimental_attachments"), "attachments")
    chat.add(
        message.get("role"),
        [*(chat.attachment(each.get("name")) for each in attached), *blocks, *results],
        id=message.get("id"),
        created_at=first(message, "createdAt", "created_at") or metadata.get("createdAt"),
        model=metadata.get("model") if isinstance(metadata.get("model"), str) else None,
        metadata=metadata,
    )


def _tool(part: Fields) -> Iterator[Fields]:
    call = as_object(part.get("toolInvocation")) or part  # Version 4 nests it.
    call_id, name = call.get("toolCallId"), call.get("toolName") or part["type"].removeprefix("tool-")
    yield openai.tool_use(call_id, name, first(call, "input", "args", "rawInput"))
    match call.get("state"):
        case "output-available" | "result":
            yield tool_result(call_id, first(call, "output", "result"))
        case "output-error" | "output-denied":
            yield tool_result(call_id, call.get("errorText") or "Denied.", is_error=True)


def _content(chat: Transcript, part: Fields) -> Iterator[Fields]:
    match part:
        case {"type": "step-start"} | {"type": "custom", "kind": "anthropic.message_start"}:
            pass
        case {"type": "text", "text": text} | {"type": "source-url", "url": text}:
            yield text_block(text)
        case {"type": "reasoning"}:
            yield thinking_block(first(part, "text", "reasoning") or "")
        case {"type": "file", "url": str(url)}:
            yield openai.attachment(
                "image" if str(part.get("mediaType")).startswith("image") else "document", url
            )
        case _:
            yield chat.unknown(part.get("type"))
