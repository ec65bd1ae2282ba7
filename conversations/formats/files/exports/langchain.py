"""LangChain's messages, as `dumpd`, `messages_to_dict` or `model_dump` write them."""

from collections.abc import Iterator
from typing import Any

from conversations.formats import openai
from conversations.formats.files.base import Fields
from conversations.formats.files.exports.transcripts import Transcript, tool_result
from conversations.formats.providers.values import (
    as_object,
    base64_source,
    media_block,
    objects,
    text_block,
    thinking_block,
    without,
)

NAME = "LangChain"

_KINDS = ("human", "ai", "system", "tool", "function", "chat", "generic")
_LABELS = ("user_id", "session_id", "created_at")
_CALL_BLOCKS = ("tool_use", "tool_call", "function_call")


def is_message(value: Any) -> bool:
    return _unwrapped(value) is not None


def matches(record: Fields) -> bool:
    messages = _state(record).get("messages")
    return is_message(record) or (isinstance(messages, list) and any(map(is_message, messages[:2])))


def read(record: Fields) -> Iterator[Fields]:
    chat = Transcript()
    if is_message(record):
        labels: Fields = {name: record[name] for name in _LABELS if name in record}
        yield {**labels, **convert(record, chat)}
        yield {"warnings": chat.warnings}
        return
    chat.messages = [convert(each, chat) for each in _state(record)["messages"]]
    labels = {"session_id": _thread_id(record), **without(record, "messages", "values")}
    yield chat.conversation(**labels)


def convert(value: Any, chat: Transcript) -> Any:
    """A message in a form that the records take. What is not LangChain's passes through."""
    if (message := _unwrapped(value)) is None:
        return value
    kind, content = message["type"], _content(message, chat)
    if kind in ("tool", "function"):
        call_id = message.get("tool_call_id") or message.get("name")
        if message.get("status") == "error":  # OpenAI's form cannot say so.
            return {"role": "user", "content": [tool_result(call_id, content, is_error=True)]}
        return {"role": "tool", "tool_call_id": call_id, "content": content}
    if kind != "ai":
        return {"role": message.get("role") or kind, "content": content}
    metadata = as_object(message.get("response_metadata"))
    return {
        "role": "assistant",
        "content": with_tool_calls(content, message),
        "model": metadata.get("model_name") or metadata.get("model") or metadata.get("model_id"),
        "usage": _usage(message, metadata),
        "charge_key": metadata.get("id") or _response_id(message.get("id")),
        "stop_reason": metadata.get("stop_reason") or metadata.get("finish_reason"),
        "stop_details": metadata.get("stop_details"),
    }


def with_tool_calls(content: Any, message: Fields) -> Any:
    """LangChain holds Claude's tool calls twice: in the content, and whole in `tool_calls`."""
    calls = [
        *objects(message.get("tool_calls"), "tool_calls"),
        *objects(message.get("invalid_tool_calls"), "invalid_tool_calls"),
    ] or objects(as_object(message.get("additional_kwargs")).get("tool_calls"), "tool_calls")
    if not calls:
        return content
    blocks = content if isinstance(content, list) else [text_block(content)] if content else []
    uses = []
    for call in calls:
        function = as_object(call.get("function")) or call
        arguments = function.get("args", function.get("arguments"))
        uses.append(openai.tool_use(call.get("id"), function.get("name"), arguments))
    return [*(each for each in blocks if as_object(each).get("type") not in _CALL_BLOCKS), *uses]


def usage_of(metadata: Fields) -> Fields | None:
    """`usage_metadata`. LangSmith's JavaScript SDK has its own spelling of one count."""
    details = as_object(metadata.get("input_token_details"))
    if "ephemeral_1hr_input_tokens" in details:
        details = {**details, "ephemeral_1h_input_tokens": details["ephemeral_1hr_input_tokens"]}
    return {**metadata, "input_token_details": details} if "input_tokens" in metadata else None


def _usage(message: Fields, metadata: Fields) -> Fields | None:
    """The provider's own usage says more, such as the service tier. After a stream it may be incomplete."""
    own = as_object(metadata.get("usage") or metadata.get("token_usage"))
    is_whole = (own.get("input_tokens") is not None and own.get("output_tokens")) or "prompt_tokens" in own
    return own if is_whole else usage_of(as_object(message.get("usage_metadata")))


def _response_id(given: Any) -> Any:
    """LangChain makes up an id where the provider gave none."""
    return given if str(given).startswith(("msg_", "chatcmpl-", "resp_")) else None


def _state(record: Fields) -> Fields:
    """LangGraph keeps a thread's messages under `values`."""
    return as_object(record.get("values")) or record


def _thread_id(record: Fields) -> Any:
    """Of a thread, or of its state from `get_state` or from LangGraph's server."""
    places = record, as_object(record.get("config")).get("configurable"), record.get("checkpoint")
    return next(filter(None, (as_object(place).get("thread_id") for place in places)), None)


def _unwrapped(value: Any) -> Fields | None:
    match value:
        case {"lc": _, "id": [*_, str(kind)], "kwargs": dict(fields)} if "Message" in kind:
            pass
        case {"type": str(kind), "data": {"content": _} as fields}:
            pass
        case {"type": str(kind), "content": _} as fields if "role" not in value or kind == "chat":
            pass
        case _:
            return None
    kind = kind.lower().removesuffix("chunk").removesuffix("message")
    return {**fields, "type": kind} if kind in _KINDS else None


def _content(message: Fields, chat: Transcript) -> Any:
    content = message.get("content")
    return [_block(each, chat) for each in content] if isinstance(content, list) else content or ""


def _block(block: Any, chat: Transcript) -> Any:
    match block:
        case str():
            return text_block(block)
        case {"type": "text", "index": _}:  # Left by a stream.
            return without(block, "index")
        case {"type": "reasoning"}:
            summary = "\n".join(each.get("text", "") for each in objects(block.get("summary"), "summary"))
            return thinking_block(block.get("reasoning") or summary)
        case {"type": "image" | "file" | "audio" | "video" as kind} if not {"source", "file"} & block.keys():
            media_type = block.get("mime_type") or block.get("mimeType") or kind
            if data := block.get("base64") or block.get("data"):
                return media_block(media_type, base64_source(media_type, data))
            url = block.get("url")
            return media_block(media_type, {"type": "url", "url": url}) if url else chat.attachment(None)
    return block
