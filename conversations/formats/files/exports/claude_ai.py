"""`conversations.json` in claude.ai's data export."""

from collections.abc import Iterator
from typing import Any

from conversations.formats import openai
from conversations.formats.files.base import Fields
from conversations.formats.files.exports.transcripts import Link, Transcript, as_text, tool_result
from conversations.formats.providers.values import as_object, objects, text_block, thinking_block

NAME = "claude.ai"


def matches(record: Fields) -> bool:
    return isinstance(record.get("chat_messages"), list)


def read(record: Fields) -> Iterator[Fields]:
    chat = Transcript()
    messages = objects(record["chat_messages"], "chat_messages")
    if not messages:
        yield chat.nothing()
        return
    links = [
        Link(
            each.get("uuid"),
            each.get("parent_message_uuid"),
            each.get("created_at"),
            each["sender"] == "assistant",
        )
        for each in messages
    ]
    for message in chat.newest_branch(messages, links, record.get("current_leaf_message_uuid")):
        role = openai.role_of({"role": message["sender"]})
        blocks = [*_attachments(chat, message), *_content(chat, message)]
        chat.add(role, blocks, id=message.get("uuid"), created_at=message.get("created_at"))
    if not chat.messages and all("text" in message for message in messages):  # As a deleted chat is exported.
        yield chat.nothing()
        return
    yield chat.conversation(
        id=record.get("uuid"),
        user_id=as_object(record.get("account")).get("uuid"),
        app=NAME,
        title=record.get("name"),
        model=record.get("model"),
        created_at=record.get("created_at"),
    )


def _attachments(chat: Transcript, message: Fields) -> Iterator[Fields]:
    extracted = set()
    for each in objects(message.get("attachments"), "attachments"):
        extracted.add(name := each.get("file_name"))
        source = {"type": "text", "media_type": "text/plain", "data": each.get("extracted_content")}
        document = {"type": "document", "source": source, "title": name or None}
        yield document if source["data"] else chat.attachment(name)
    for each in objects(message.get("files"), "files"):
        if each.get("file_name") not in extracted:
            yield chat.attachment(each.get("file_name"))


def _content(chat: Transcript, message: Fields) -> Iterator[Fields]:
    parts = objects(message.get("content"), "content")
    unanswered: list[str] = []  # Older exports give tool calls no ids.
    for index, part in enumerate(parts):
        match part.get("type"):
            case "text" | "voice_note":
                yield text_block(part.get("text"))
            case "thinking":
                yield thinking_block(part.get("thinking") or "")
            case "tool_use":
                unanswered.append(part.get("id") or f"toolu_{message.get('uuid', '')}_{index}")
                yield openai.tool_use(unanswered[-1], part.get("name"), part.get("input"))
            case "tool_result":
                call_id = part.get("tool_use_id") or (unanswered.pop() if unanswered else "")
                yield tool_result(call_id, _result(part.get("content")), is_error=part.get("is_error"))
            case kind:
                yield chat.unknown(kind)
    if not any(part.get("text") or part.get("type") != "text" for part in parts):
        yield text_block(message.get("text"))


def _result(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    return "\n".join(
        as_text(each.get("text") if as_object(each).get("type") == "text" else each) for each in content
    )
