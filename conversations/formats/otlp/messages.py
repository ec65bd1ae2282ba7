"""Messages as tracers write them, turned into Anthropic's or OpenAI's form. `RequestIn` takes either.

Tracers pass on whatever their framework holds, so one attribute may have GenAI's `parts`, the Vercel AI
SDK's, LangChain's or Bedrock's. What is not known passes through, to be validated later.
"""

import json
from collections.abc import Iterator
from typing import Any

from conversations.formats import openai
from conversations.formats.otlp.spans import Json, items, parsed
from conversations.formats.providers import bedrock
from conversations.formats.providers.values import as_object, given, text_block, thinking_block

HIDDEN = ("__REDACTED__", "[REDACTED]", "redacted-by-litellm")

_SERVER_CALLS = {"srvtoolu": "server_tool_use", "mcptoolu": "mcp_tool_use"}  # By how their ids begin.
_RESULT_BLOCKS = ("text", "image", "document", "search_result", "tool_reference")
_NOT_CONTENT = ("anthropic_redacted_thinking", "custom", "step-start", "reasoningContent", "cachePoint")


def request_of(messages: Any, **fields: Any) -> Json | None:
    """None if there are no messages, or if the sender hid what they say."""
    if not (converted := convert(messages)) or is_hidden(converted[-1].get("content")):
        return None
    return {**given(fields), "messages": converted}


def reply_of(message: Any) -> Any:
    """An assistant message's content, with its tool calls."""
    if not isinstance(message, dict):
        return None
    [converted] = openai.convert_messages(convert([{**message, "role": "assistant"}]))
    return None if is_hidden(converted["content"]) else converted["content"] or None


def is_hidden(content: Any) -> bool:
    if isinstance(content, list):
        return any(as_object(block).get("text") in HIDDEN for block in content)
    return content in HIDDEN


def convert(messages: Any) -> list[Json]:
    """Results of parallel tool calls become one message, as they do on their way to Claude."""
    converted: list[Json] = []
    for each in messages if isinstance(messages, list) else []:
        if not isinstance(each, dict):
            continue
        message = _message(each)
        if each.get("role") == "tool" and converted and _has_results(converted[-1]) and _has_results(message):
            converted[-1]["content"] += message["content"]
        else:
            converted.append(message)
    return converted


def content_of(parts: Any) -> Any:
    if not isinstance(parts, list):
        return parts
    match list(_blocks(parts)):
        case [{"type": "text", "text": str(text), **rest}] if not rest:
            return text
        case blocks:
            return blocks


def tools_of(tools: Any) -> list[Json] | None:
    listed = (as_object(parsed(each)) for each in tools) if isinstance(tools, list) else ()
    return [_tool(tool) for tool in listed if tool] or None


def of_flat(flat: Json) -> Json:
    """A message that was flattened to `role`, `content`, `tool_calls.0.name` and the like."""
    content = flat.get("content") or ""
    if isinstance(blocks := parsed(content), list) and blocks and all(map(_is_typed, blocks)):
        content = blocks
    calls = [
        {"id": call.get("id"), "name": call.get("name"), "arguments": call.get("arguments")}
        for call in items(flat, "tool_calls")
    ]
    message = {"role": flat.get("role"), "content": content, "tool_call_id": flat.get("tool_call_id")}
    return given(message | {"tool_calls": calls or None})


def tool_result(value: Any) -> Any:
    """What a tool gave, as text or blocks. Frameworks send any other value to the model as JSON."""
    match value:
        case None:
            return ""
        case str():
            return value
        case {"type": "text" | "error-text" | "json" | "error-json" | "content", "value": inner}:
            return tool_result(inner)
        case [_, *_] if all(as_object(each).get("type") in _RESULT_BLOCKS for each in value):
            return list(map(_block, value))
        case [_, *_] if all(_is_converse(each, "text", "json") for each in value):
            return list(map(_block, value))
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _message(message: Json) -> Json:
    role, content = message.get("role"), content_of(message.get("parts", message.get("content")))
    if role == "tool" and not _has_results({"content": content}):
        call_id = message.get("tool_call_id") or message.get("id") or message.get("name")
        content = [{"type": "tool_result", "tool_use_id": call_id, "content": content or ""}]
    converted = {"role": "user" if role == "tool" else role, "content": "" if content is None else content}
    if not isinstance(calls := message.get("tool_calls"), list) or not calls:
        return converted
    # LangChain lists each call beside the content, where a streamed one has lost its arguments.
    uses = [_listed_call(as_object(call)) for call in calls]
    blocks = content if isinstance(content, list) else [text_block(content)] if content else []
    rest = [block for block in blocks if as_object(block).get("type") != "tool_use"]
    return converted | {"content": [*rest, *uses]}


def _listed_call(call: Json) -> Json:
    function = as_object(call.get("function")) or call
    return openai.tool_use(call.get("id"), function.get("name"), function.get("arguments", call.get("args")))


def _has_results(message: Json) -> bool:
    blocks = message["content"]
    return isinstance(blocks, list) and any(as_object(each).get("type") == "tool_result" for each in blocks)


def _blocks(parts: list[Any]) -> Iterator[Any]:
    result_kinds = {}  # A server tool's result is named after the tool.
    for part in parts:
        kind = as_object(part).get("type")
        if kind in ("tool_call", "tool-call"):
            arguments = _first(part, "arguments", "input", "args")
            call = openai.tool_use(
                _first(part, "toolCallId", "id"), _first(part, "toolName", "name"), arguments
            )
            if server_kind := _SERVER_CALLS.get(str(call["id"]).partition("_")[0]):
                tool = "mcp" if server_kind == "mcp_tool_use" else call["name"]
                call["type"], result_kinds[str(call["id"])] = server_kind, f"{tool}_tool_result"
            yield call
        elif kind in ("tool_call_response", "tool-result"):
            call_id, result = _first(part, "toolCallId", "id"), _first(part, "response", "result", "output")
            kind = result_kinds.get(str(call_id), "tool_result")
            content = tool_result(result) if kind == "tool_result" else result or ""
            yield {"type": kind, "tool_use_id": call_id, "content": content}
        elif kind not in _NOT_CONTENT and not _is_converse(part, "cachePoint"):
            yield _block(part)


def _block(part: Any) -> Any:
    match part:
        case str():
            return text_block(part)
        case {"type": "text", "content": text}:
            return text_block(text)
        case {"type": "text", "text": _}:
            return {
                name: part[name]
                for name in ("type", "text", "cache_control", "citations")
                if part.get(name) is not None
            }
        case {"type": "text"}:  # pydantic-ai, told to leave content out.
            return text_block(HIDDEN[0])
        case {"type": "reasoning" | "thinking"} if "thinking" not in part:
            return thinking_block(_first(part, "content", "text", "reasoning") or "")
        case {"type": "blob" | "binary" | "file" | "image" | "uri" | "image-url" | "document-url"} if (
            "source" not in part and "file" not in part
        ):
            return _attachment(part)
        case {"type": str(kind)} if kind.startswith("anthropic_"):  # The SDK keeps only such a block's type.
            return _not_traced(kind.removeprefix("anthropic_"))
        case {"type": _}:
            return openai.convert_part(given(part))
        case dict() if part:
            return bedrock.convert_block(part)
    return part


def _attachment(part: Json) -> Json:
    media = str(_first(part, "mime_type", "media_type", "mediaType", "mimeType") or "")
    is_image = "image" in (part.get("modality"), media[:5], part["type"][:5])
    kind = "image" if is_image else "document"
    data = _first(part, "uri", "url", "content", "data", "image", "base64")
    if not isinstance(data, str):
        return _not_traced(kind)
    is_url = part["type"] == "uri" or ":" in data[:10]
    return openai.attachment(
        kind, data if is_url else f"data:{media or 'application/octet-stream'};base64,{data}"
    )


def _not_traced(kind: str) -> Json:
    return text_block(f"[{kind}, not traced]")


def _tool(tool: Json) -> Json:
    if not (schema := tool.get("inputSchema") or tool.get("parameters")):
        return tool
    return given({"name": tool.get("name"), "description": tool.get("description"), "input_schema": schema})


def _is_typed(block: Any) -> bool:
    return as_object(block).get("type") in (
        *_RESULT_BLOCKS,
        "image_url",
        "tool_use",
        "tool_result",
        "thinking",
    )


def _is_converse(block: Any, *kinds: str) -> bool:
    """Bedrock's blocks have one key, which is their kind."""
    return isinstance(block, dict) and len(block) == 1 and next(iter(block)) in kinds


def _first(part: Json, *names: str) -> Any:
    return next((part[name] for name in names if part.get(name) is not None), None)
