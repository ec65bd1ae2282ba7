"""OpenAI's Responses API. Its flat list of items becomes messages, and a reply's items make one message."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from conversations.formats import openai
from conversations.formats.providers import openai_chat
from conversations.formats.providers.values import (
    Json,
    as_object,
    count,
    given,
    has_only_usage,
    objects,
    renamed,
    text_block,
    thinking_block,
    tool,
    without,
)

PROVIDER = "openai"

# The application runs these, unless they name one of OpenAI's containers.
_CLIENT_CALLS = ("computer_call", "local_shell_call", "shell_call", "apply_patch_call")
_INCOMPLETE = {"max_output_tokens": "max_tokens", "content_filter": "refusal"}
_CACHE_MISSES = {"input_changed": "messages_changed"}


def is_request(request: Json) -> bool:
    return "messages" not in request and not request.keys().isdisjoint(
        ("input", "instructions", "previous_response_id")
    )


def is_response(response: Json) -> bool:
    is_whole = response.get("object") == "response" or isinstance(response.get("output"), list)
    return is_whole or has_only_usage(response, "input_tokens_details")


def read_request(request: Json) -> Json:
    items = [*_items(request.get("instructions"), "system"), *_items(request.get("input"), "user")]
    settings = renamed(without(given(request), "input", "instructions"), {"max_output_tokens": "max_tokens"})
    if "tools" in settings:
        settings["tools"] = [_tool(each) for each in objects(settings["tools"], "tools")]
    if "tool_choice" in settings:
        settings["tool_choice"] = openai_chat.convert_tool_choice(settings["tool_choice"])
    held = request.get("conversation") or any(item.get("type") == "item_reference" for item in items)
    return {
        "request": {**settings, "messages": list(_messages(items))},
        "previous_response_id": request.get("previous_response_id"),
        "has_server_history": bool(held),
    }


def read_response(response: Json) -> Json:
    history = {
        "previous_response_id": response.get("previous_response_id"),
        "has_server_history": bool(response.get("conversation")),
    }
    status, error = response.get("status"), response.get("error")
    if not isinstance(response.get("usage"), dict):
        if not error and status not in ("failed", "cancelled"):
            raise ValueError(
                f"the response has no usage yet (its status is {status!r:.20}). Send it once it ends"
            )
        return {"response": None, "error": error or {"type": status}, "key": response.get("id"), **history}
    items = objects(response.get("output"), "output")
    content = [block for _, blocks in _sides(items) for block in blocks]
    return {
        "response": {
            "id": response.get("id"),
            "model": response.get("model"),
            "content": content,
            "stop_reason": _stop_reason(response, items, content),
            "usage": convert_usage(response["usage"]) | _charges(response, items),
            "diagnostics": _diagnostics(as_object(response.get("prompt_cache_diagnostics"))),
            "input_transformations": [
                {"type": "thinking_dropped", "reason": each.get("reason")}
                for each in objects(response.get("input_transformations"), "input_transformations")
                if each.get("type") == "reasoning"
            ],
        },
        "error": error,
        "partial": status in ("queued", "in_progress"),
        **history,
    }


def convert_usage(usage: Json) -> Json:
    """Cached tokens are inside the input's figure, and reasoning is inside the output's."""
    details = as_object(usage.get("input_tokens_details"))
    converted = _beside_cache(usage, count(details, "cached_tokens"), count(details, "cache_write_tokens"))
    if long_lived := count(as_object(details.get("cache_write_tokens_details")), "ttl_12h_tokens"):
        converted["by_token_type"] = {"12-hour cache": {"cache_creation_input_tokens": long_lived}}
    return converted


def convert_langchain_usage(usage: Json) -> Json:
    """LangChain's `usage_metadata` counts as the Responses API does, under other names."""
    details = as_object(usage.get("input_token_details"))
    split = {
        name: count(details, name) for name in ("ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens")
    }
    written = count(details, "cache_creation") or sum(split.values())
    converted = _beside_cache(usage, count(details, "cache_read"), written)
    return {**converted, "cache_creation": split} if any(split.values()) else converted


def _beside_cache(usage: Json, read: int, written: int) -> Json:
    if usage.get("input_tokens") is None:
        return dict(usage)
    return {
        **usage,
        "input_tokens": count(usage, "input_tokens") - read - written,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
    }


def _charges(response: Json, items: list[Json]) -> Json:
    """What the token counts leave out: the service tier, and hosted tools with a price of their own."""
    kinds = [item.get("type") for item in items]
    tools = as_object(response.get("tool_usage"))
    searches = count(as_object(tools.get("web_search")), "num_requests") or sum(
        item.get("type") == "web_search_call"
        and as_object(item.get("action")).get("type") in ("search", None)
        for item in items
    )
    requests = {"web_search_requests": searches, "file_search_requests": kinds.count("file_search_call")}
    charges = {"service_tier": response.get("service_tier")}
    if any(requests.values()):
        charges["server_tool_use"] = requests
    if "image_generation_call" in kinds:  # Another model draws it, and the response does not say which.
        drawn = {
            name: count(as_object(tools.get("image_gen")), name) for name in ("input_tokens", "output_tokens")
        }
        charges["iterations"] = [{"type": "image_generation", "model": "image generation", **drawn}]
    return given(charges)


def _stop_reason(response: Json, items: list[Json], content: list[Json]) -> Any:
    if reason := as_object(response.get("incomplete_details")).get("reason"):
        return _INCOMPLETE.get(str(reason), reason)
    if response.get("status") not in ("completed", None):
        return None
    parts = (part for item in items if isinstance(item.get("content"), list) for part in item["content"])
    if any(as_object(part).get("type") == "refusal" for part in parts):
        return "refusal"
    return "tool_use" if any(block.get("type") == "tool_use" for block in content) else "end_turn"


def _diagnostics(diagnosis: Json) -> Json | None:
    if diagnosis.get("type") != "cache_miss":
        return None
    reason = str(diagnosis.get("reason"))
    missed = diagnosis.get("cache_missed_tokens")
    return {
        "cache_miss_reason": {"type": _CACHE_MISSES.get(reason, reason), "cache_missed_input_tokens": missed}
    }


def _tool(definition: Json) -> Json:
    if definition.get("type") in ("function", "custom") and "name" in definition:
        return tool(definition["name"], definition.get("description"), definition.get("parameters"))
    return without(definition, "authorization", "headers")  # An MCP server's credentials.


def _items(value: Any, role: str) -> list[Json]:
    if isinstance(value, str):
        return [{"role": role, "content": value}] if value else []
    return objects(value, "input")


def _messages(items: list[Json]) -> Iterator[Json]:
    for side, group in groupby(_sides(items), lambda pair: pair[0]):
        contents = [blocks for _, blocks in group]
        if side in ("assistant", "tool"):
            contents = [[block for blocks in contents for block in blocks]]
        for content in contents:
            yield {"role": "user" if side == "tool" else side, "content": content}


def _sides(items: list[Json]) -> Iterator[tuple[Any, list[Json]]]:
    """Each item's blocks, and who gave them: a role, or `tool` for the application's results."""
    hosted = set()
    for item in items:
        kind, call_id = str(item.get("type") or "message"), str(item.get("call_id"))
        if kind == "message":
            yield openai.role_of(item), _parts(item.get("content"))
        elif kind == "mcp_approval_response":
            yield "tool", [item]
        elif kind.endswith("_output") and call_id not in hosted:
            result = {"type": "tool_result", "tool_use_id": item.get("call_id") or item.get("id")}
            yield "tool", [{**result, "content": _output(item.get("output"))}]
        elif kind != "item_reference":
            blocks = _model_blocks(kind, given(item))
            if kind.endswith("_call") and blocks[0]["type"] == "server_tool_use" and "call_id" in item:
                hosted.add(call_id)
            yield "assistant", blocks


def _model_blocks(kind: str, item: Json) -> list[Json]:
    match kind:
        case "function_call":
            return [openai.tool_use(item.get("call_id"), item.get("name"), item.get("arguments"))]
        case "custom_tool_call":
            return [openai.tool_use(item.get("call_id"), item.get("name"), {"input": item.get("input")})]
        case "reasoning":
            parts = objects(item.get("content"), "content") or objects(item.get("summary"), "summary")
            return [thinking_block(part.get("text")) for part in parts]
        case "compaction":
            return [
                {"type": "compaction", "content": None, "encrypted_content": item.get("encrypted_content")}
            ]
    if not kind.endswith("_call"):
        return [item]
    name = kind.removesuffix("_call")
    arguments = _without_nulls(
        without(item, "type", "id", "call_id", "status", "result", "results", "output")
    )
    if kind in _CLIENT_CALLS and not as_object(item.get("environment")).get("container_id"):
        action = {key: arguments[key] for key in ("action", "actions", "operation") if key in arguments}
        return [openai.tool_use(item.get("call_id"), name, action)]
    outcome = item.get("result") or item.get("results") or item.get("output") or ""
    if kind == "image_generation_call" and outcome:
        outcome = [
            openai.attachment("image", f"data:image/{item.get('output_format', 'png')};base64,{outcome}")
        ]
    return [
        {"type": "server_tool_use", "id": item.get("id"), "name": name, "input": arguments},
        {"type": f"{name}_tool_result", "tool_use_id": item.get("id"), "content": outcome},
    ]


def _parts(content: Any) -> list[Json]:
    if isinstance(content, str):
        return [text_block(content)]
    return [openai.convert_part(part) for part in objects(content, "content")]


def _output(output: Any) -> Any:
    if isinstance(output, dict | list):
        return [openai.convert_part(part) for part in (output if isinstance(output, list) else [output])]
    return output or ""


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nulls(each) for name, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value
