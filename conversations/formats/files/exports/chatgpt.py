"""`conversations.json` in ChatGPT's data export. A conversation is a tree of messages."""

from collections.abc import Iterator
from typing import Any

from conversations.formats import openai
from conversations.formats.files.base import Fields
from conversations.formats.files.exports.transcripts import Transcript, as_text, tool_result
from conversations.formats.providers.values import as_object, objects, text_block, thinking_block

NAME = "ChatGPT"

_TEXT_FIELDS = {
    "code": ("text",),
    "execution_output": ("text",),
    "system_error": ("name", "text"),
    "tether_quote": ("title", "url", "text"),
    "tether_browsing_display": ("result", "summary"),
    "sonic_webpage": ("title", "url", "text"),
    "user_editable_context": ("user_profile", "user_instructions"),
    "model_editable_context": ("model_set_context",),
}


def matches(record: Fields) -> bool:
    return isinstance(record.get("mapping"), dict) and "messages" not in record


def read(record: Fields) -> Iterator[Fields]:
    chat, nodes = Transcript(), record["mapping"]
    last = record.get("current_node")
    if last not in nodes:
        chat.warnings.append("Where the current branch is not in the export, the newest was kept.")
        last = max(reversed(nodes), key=lambda key: _time(nodes[key]), default=None)
    call_id = None
    for key in chat.branch({key: node.get("parent") for key, node in nodes.items()}, last):
        if message := nodes[key].get("message"):
            call_id = _add(chat, message, call_id)
    if not chat.messages and "current_node" in record:
        yield chat.nothing()
        return
    chosen = record.get("default_model_slug")
    is_named = chosen == "auto" or any(each.get("model") for each in chat.messages)
    yield chat.conversation(
        model=None if is_named else chosen,
        id=record.get("conversation_id") or record.get("id"),
        app=NAME,
        title=record.get("title"),
        created_at=record.get("create_time"),
        is_archived=record.get("is_archived"),
    )


def _time(node: Fields) -> float:
    return as_object(node.get("message")).get("create_time") or 0


def _add(chat: Transcript, message: Fields, call_id: Any) -> Any:
    """Returns the id of the tool call that is still to be answered."""
    role, content = message["author"]["role"], as_object(message.get("content"))
    metadata = as_object(message.get("metadata"))
    blocks = [each for each in _content(chat, content) if each.get("text", each.get("thinking", True))]
    blocks += [chat.attachment(each.get("name")) for each in objects(metadata.get("attachments"), "files")]
    if not blocks:  # The hidden system message of each chat, and tools' progress notes.
        return call_id
    text = "\n".join(each.get("text", "") for each in blocks)
    fields = {"id": message.get("id"), "created_at": message.get("create_time") or None}
    if role == "tool":
        if not call_id:
            call_id = f"call_{message.get('id')}"
            name = message["author"].get("name") or "tool"
            chat.add("assistant", [openai.tool_use(call_id, name, {})], created_at=fields["created_at"])
        chat.add("user", [tool_result(call_id, text)], **fields)
        return None
    call_id = None
    if role == "assistant" and message.get("recipient") not in (None, "all"):
        call_id = f"call_{message.get('id')}"
        blocks = [openai.tool_use(call_id, message["recipient"], text)]
    if str(content.get("content_type")).endswith("editable_context"):
        role = "system"
    chat.add(role, blocks, **fields, model=metadata.get("model_slug") if role == "assistant" else None)
    return call_id


def _content(chat: Transcript, content: Fields) -> Iterator[Fields]:
    match kind := content.get("content_type"):
        case "text" | "multimodal_text":
            yield from (_part(chat, part) for part in content.get("parts") or [])
        case "thoughts":
            for each in content.get("thoughts") or []:
                yield thinking_block("\n\n".join(filter(None, map(each.get, ("summary", "content")))))
        case "reasoning_recap":
            yield thinking_block(content.get("content") or "")
        case _ if kind in _TEXT_FIELDS:
            yield text_block(
                "\n".join(as_text(content[name]) for name in _TEXT_FIELDS[kind] if content.get(name))
            )
        case _:
            yield chat.unknown(kind)


def _part(chat: Transcript, part: Any) -> Fields:
    match part:
        case str() | None:
            return text_block(part)
        case {"content_type": "audio_transcription", "text": text}:
            return text_block(text)
        case {"asset_pointer": pointer}:
            return chat.attachment(pointer)
    return chat.unknown(as_object(part).get("content_type"))
