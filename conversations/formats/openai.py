"""Turning OpenAI's chat form into Anthropic's. Anything else passes through, to be validated later."""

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


def convert_tool(tool: Any) -> Any:
    if not isinstance(tool, dict) or not isinstance(function := tool.get("function"), dict):
        return tool
    described = {key: function[key] for key in ("name", "description") if key in function}
    return {**described, "input_schema": function.get("parameters") or {"type": "object"}}


def convert_usage(usage: Any) -> Any:
    """OpenAI counts cached tokens inside the prompt's figure, and Anthropic beside it."""
    if not isinstance(usage, dict) or "input_tokens" in usage:
        return usage
    prompt = usage.get("prompt_tokens")
    if prompt is None:
        return usage
    details = _dict(usage.get("prompt_tokens_details"))
    read = usage.get("cache_read_input_tokens") or details.get("cached_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    countable = all(isinstance(count, int) for count in (prompt, read, written))
    return {
        **usage,
        "input_tokens": prompt - read - written if countable else prompt,
        "output_tokens": usage.get("completion_tokens"),
        "cache_read_input_tokens": read,
    }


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


def _message(message: Json) -> Json:
    content = message.get("content")
    if content is None and "content" in message:
        content = message.get("refusal") or ""
    if isinstance(content, list):
        content = [_part(part) for part in content]
    if calls := _tool_uses(message):
        said = [{"type": "text", "text": content}] if content and not isinstance(content, list) else content
        content = [*(said or []), *calls]
    return {**message, "role": role_of(message), "content": content}


def _part(part: Any) -> Any:
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return attachment("image", url)
        case {"type": "file", "file": {"file_data": str(url)}} if _DATA_URL.match(url):
            return attachment("document", url)
        case {"type": "refusal", "refusal": str(text)} | {
            "type": "input_text" | "output_text",
            "text": str(text),
        }:
            return {"type": "text", "text": text}
    return part


def _tool_uses(message: Json) -> list[Json]:
    if function := _dict(message.get("function_call")):  # The older form has no ids: the name pairs them.
        return [tool_use(function.get("name"), function.get("name"), function.get("arguments"))]
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise ValueError("tool_calls must be a list of objects")
    uses = []
    for call in calls:
        function = _dict(call.get("function")) or call
        uses.append(tool_use(call.get("id"), function.get("name"), function.get("arguments")))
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
        content = [_part(part) for part in content]
    call_id = message.get("tool_call_id") or message.get("name")
    return {"type": "tool_result", "tool_use_id": call_id, "content": "" if content is None else content}


def _dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
