"""Turning OpenAI's messages and tools into Anthropic's. The rest passes through, to be validated later."""

import re
from typing import Any

from ctxkit import inputs
from ctxkit.errors import Refused

Json = dict[str, Any]

_ROLES = {
    "developer": "system",
    **dict.fromkeys(["human", "customer"], "user"),
    **dict.fromkeys(["ai", "agent", "bot", "model"], "assistant"),
}
_DATA_URL = re.compile(r"data:([^;,]+);base64,")
_ANTHROPIC_ROLES = {"user", "assistant", "system"}
_OPENAI_FIELDS = ("tool_calls", "function_call", "tool_call_id", "refusal", "audio")
_OPENAI_PARTS = {
    *("image_url", "input_image", "computer_screenshot", "input_audio", "file", "input_file"),
    *("refusal", "input_text", "output_text"),
}


def convert_request_messages(messages: Any) -> Any:
    """Messages in Anthropic's form are returned untouched. Of others, only role and content are kept."""
    if not isinstance(messages, list) or _are_anthropic(messages):
        return messages
    return [
        {"role": each["role"], "content": each["content"]} if isinstance(each, dict) else each
        for each in convert_messages(messages)
    ]


def convert_messages(messages: Any) -> Any:
    """The results of parallel tool calls, a message each in OpenAI's form, become one user message."""
    if not isinstance(messages, list):
        return messages
    converted: list[Any] = []
    results = None
    for message in messages:
        if not isinstance(message, dict):
            converted.append(message)
        elif role_of(message) not in ("tool", "function"):
            converted.append(_message(message))
            results = None
        elif results is None:
            results = [_tool_result(message)]
            converted.append({**message, "role": "user", "content": results})
        else:
            results.append(_tool_result(message))
    return converted


def convert_tools(tools: Any) -> Any:
    if not isinstance(tools, list):
        return tools
    return [_tool(each) if isinstance(each, dict) and "name" not in each else each for each in tools]


def convert_part(part: Any) -> Any:
    """A part of a message's content, in Chat Completions or in the Responses API."""
    match part:
        case {
            "type": "image_url" | "input_image" | "computer_screenshot",
            "image_url": {"url": str(url)} | str(url),
        }:
            return attachment("image", url)
        case {"type": "input_image" | "computer_screenshot", "file_id": str(file_id)}:
            return {"type": "image", "source": {"type": "file", "file_id": file_id}}
        case {"type": "input_audio", "input_audio": {"data": str(data), "format": str(kind)}}:
            return attachment("document", f"data:audio/{kind};base64,{data}")
        case {"type": "file", "file": dict(file)} | ({"type": "input_file"} as file):
            return _document(file) or part
        case {"type": "refusal", "refusal": str(text)} | {
            "type": "input_text" | "output_text",
            "text": str(text),
        }:
            return {"type": "text", "text": text}
    return part


def tool_use(call_id: Any, name: Any, arguments: Any) -> Json:
    return {"type": "tool_use", "id": call_id, "name": name, "input": _tool_input(arguments)}


def attachment(kind: str, url: str) -> Json:
    """An image or document block for a link or a data URL."""
    if inline := _DATA_URL.match(url):
        return {
            "type": kind,
            "source": {"type": "base64", "media_type": inline[1], "data": url[inline.end() :]},
        }
    return {"type": kind, "source": {"type": "url", "url": url}}


def role_of(message: Json) -> Any:
    role = message.get("role")
    if not isinstance(role, str):
        return role
    role = role.strip().lower()
    return _ROLES.get(role, role)


def _are_anthropic(messages: list[Any]) -> bool:
    """This runs on every call, so it uses set operations in place of a pass that converts."""
    try:
        roles = {each["role"] for each in messages}
        parts = {
            part["type"] for each in messages if type(given := each["content"]) is not str for part in given
        }
    except (KeyError, TypeError):
        return False
    fields = set().union(*messages)
    return roles <= _ANTHROPIC_ROLES and parts.isdisjoint(_OPENAI_PARTS) and fields.isdisjoint(_OPENAI_FIELDS)


def _message(message: Json) -> Json:
    content = message.get("content")
    if content is None and not message.keys().isdisjoint(("content", "refusal")):
        content = message.get("refusal") or ""
    if isinstance(content, list):
        content = [convert_part(part) for part in content]
    if blocks := [*_spoken_reply(message), *_tool_uses(message)]:
        given = [{"type": "text", "text": content}] if content and not isinstance(content, list) else content
        content = [*(given or []), *blocks]
    return {**message, "role": role_of(message), "content": content}


def _spoken_reply(message: Json) -> list[Json]:
    """It goes back to the model by its id alone, so its words are not in a text block."""
    audio = _dict(message.get("audio"))
    return (
        [{"type": "audio", "id": audio["id"], "text": audio.get("transcript") or ""}] if "id" in audio else []
    )


def _document(file: Json) -> Json | None:
    match file:
        case {"file_data": str(url)} if _DATA_URL.match(url):
            return attachment("document", url)
        case {"file_data": str(data)}:
            return attachment("document", f"data:application/pdf;base64,{data}")
        case {"file_url": str(url)}:
            return attachment("document", url)
        case {"file_id": str(file_id)}:
            return {"type": "document", "source": {"type": "file", "file_id": file_id}}
    return None


def _tool(tool: Json) -> Json:
    if not (function := _dict(tool.get("function") or tool.get("custom"))):
        return tool
    described: Json = {key: function[key] for key in ("name", "description") if key in function}
    return {**described, "input_schema": function.get("parameters") or {"type": "object"}}


def _tool_uses(message: Json) -> list[Json]:
    if function := _dict(message.get("function_call")):  # The older form has no ids: the name pairs them.
        return [tool_use(function.get("name"), function.get("name"), function.get("arguments"))]
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise ValueError("tool_calls must be a list of objects")
    uses = []
    for call in calls:
        function = _dict(call.get("function") or call.get("custom")) or call
        arguments = {"input": function.get("input")} if call.get("custom") else function.get("arguments")
        uses.append(tool_use(call.get("id"), function.get("name"), arguments))
    return uses


def _tool_input(arguments: Any) -> Json:
    """Models write broken JSON now and then. Such arguments are kept as the text they are."""
    try:
        parsed = inputs.loads(arguments) if arguments and isinstance(arguments, str) else arguments or {}
    except Refused:
        parsed = None
    return parsed if isinstance(parsed, dict) else {"arguments": arguments}


def _tool_result(message: Json) -> Json:
    content = message.get("content")
    if isinstance(content, list):
        content = [convert_part(part) for part in content]
    call_id = message.get("tool_call_id") or message.get("name")
    return {"type": "tool_result", "tool_use_id": call_id, "content": "" if content is None else content}


def _dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
