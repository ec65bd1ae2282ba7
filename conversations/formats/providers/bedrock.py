"""Amazon Bedrock's Converse, as boto3 takes and returns it, with bytes in base64."""

import mimetypes
from typing import Any

from conversations.context.blocks import as_json
from conversations.formats import openai
from conversations.formats.providers.values import (
    Json,
    as_object,
    base64_source,
    count,
    given,
    has_only_usage,
    media_block,
    objects,
    renamed,
    text_block,
    tool,
    without,
)

PROVIDER = "bedrock"

_REQUEST_FIELDS = ("modelId", "inferenceConfig", "toolConfig")
_SETTINGS = {"maxTokens": "max_tokens", "stopSequences": "stop_sequences", "topP": "top_p"}
_CONVERTED = (*_REQUEST_FIELDS, "system", "messages", "additionalModelRequestFields")
_REFUSALS = ("guardrail_intervened", "content_filtered")
_MEDIA = ("image", "document", "video", "audio")


def is_request(request: Json) -> bool:
    if "anthropic_version" in request:  # The body of InvokeModel, which is in Anthropic's form.
        return False
    match request:
        case {"messages": [{"content": [dict(block), *_]}, *_]} if block and "type" not in block:
            return "modelId" in request or "model" not in request
    return not request.keys().isdisjoint(_REQUEST_FIELDS)


def is_response(response: Json) -> bool:
    is_whole = "stopReason" in response or isinstance(response.get("output"), dict)
    return is_whole or has_only_usage(response, "inputTokens")


def read_request(request: Json) -> Json:
    tools = as_object(request.get("toolConfig"))
    converted = {
        "model": request.get("modelId"),
        "system": _blocks(request.get("system")) or None,
        "tools": _blocks(tools.get("tools")) or None,
        "tool_choice": _tool_choice(as_object(tools.get("toolChoice"))),
        "messages": [
            {"role": message.get("role"), "content": _blocks(message.get("content"))}
            for message in objects(request.get("messages"), "messages")
        ],
    }
    return {
        "request": {
            **as_object(request.get("additionalModelRequestFields")),
            **renamed(as_object(request.get("inferenceConfig")), _SETTINGS),
            **without(request, *_CONVERTED),
            **given(converted),
        }
    }


def read_response(response: Json) -> Json:
    if not isinstance(response.get("usage"), dict):
        raise ValueError("the response has no usage. For a stream, take it from the metadata event")
    content = _blocks(as_object(as_object(response.get("output")).get("message")).get("content"))
    usage = convert_usage(response["usage"]) | given({"service_tier": _service_tier(response)})
    if searches := sum(block.get("name") == "nova_grounding" for block in content):
        usage["server_tool_use"] = {"web_search_requests": searches}
    router = as_object(as_object(response.get("trace")).get("promptRouter"))
    reason = response.get("stopReason")
    return {
        "response": {
            "id": as_object(response.get("ResponseMetadata")).get("RequestId"),
            "model": router.get("invokedModelId") or response.get("modelId") or response.get("model"),
            "content": content,
            "stop_reason": "refusal" if reason in _REFUSALS else reason,
            "usage": usage,
        },
        "latency_ms": as_object(response.get("metrics")).get("latencyMs"),
    }


def convert_usage(usage: Json) -> Json:
    """As in Anthropic's form, cached tokens are counted beside the input's figure."""
    details = objects(usage.get("cacheDetails"), "cacheDetails")
    split = {f"ephemeral_{each.get('ttl')}_input_tokens": count(each, "inputTokens") for each in details}
    return {
        "input_tokens": usage.get("inputTokens"),
        "output_tokens": usage.get("outputTokens"),
        "cache_read_input_tokens": count(usage, "cacheReadInputTokens"),
        "cache_creation_input_tokens": count(usage, "cacheWriteInputTokens"),
        **given({"cache_creation": split or None}),
    }


def _service_tier(response: Json) -> Any:
    if as_object(response.get("performanceConfig")).get("latency") == "optimized":
        return "latency optimized"
    return as_object(response.get("serviceTier")).get("type")


def _tool_choice(choice: Json) -> Json | None:
    """`{"tool": {"name": …}}` becomes `{"type": "tool", "name": …}`."""
    return next(({"type": kind, **as_object(fields)} for kind, fields in choice.items()), None)


def _blocks(content: Any) -> list[Json]:
    """A cache point is an item of its own here, and a marker on the item before it in Anthropic's form."""
    blocks: list[Json] = []
    for item in map(given, objects([{"text": content}] if isinstance(content, str) else content, "content")):
        if "cachePoint" not in item:
            blocks += [convert_block(item)] if item else []
        elif blocks:
            ttl = as_object(item["cachePoint"]).get("ttl")
            blocks[-1] = {**blocks[-1], "cache_control": given({"type": "ephemeral", "ttl": ttl})}
    return blocks


def convert_block(item: Json) -> Json:
    match item:
        case {"type": _}:
            return item
        case {"text": text} | {"guardContent": {"text": {"text": text}}}:
            return text_block(text)
        case {"json": value}:
            return text_block(as_json(value))
        case {"citationsContent": {"content": parts}}:
            return text_block("".join(str(part.get("text", "")) for part in objects(parts, "content")))
        case {"reasoningContent": {"reasoningText": dict(thought)}}:
            return given(
                {"type": "thinking", "thinking": thought.get("text"), "signature": thought.get("signature")}
            )
        case {"reasoningContent": {"redactedContent": data}}:
            return {"type": "redacted_thinking", "data": data}
        case {"guardContent": {"image": dict(image)}}:
            return _media("image", image)
    kind, value = next(iter(item.items()))
    if kind in _MEDIA:
        return _media(kind, as_object(value))
    return _tool_block(kind, as_object(value)) or {"type": kind, **item}


def _tool_block(kind: str, fields: Json) -> Json | None:
    match kind:
        case "toolSpec":
            schema = as_object(fields.get("inputSchema")).get("json")
            return tool(fields.get("name"), fields.get("description"), schema)
        case "toolUse":
            call = openai.tool_use(fields.get("toolUseId"), fields.get("name"), fields.get("input"))
            return {**call, "type": "server_tool_use"} if fields.get("type") == "server_tool_use" else call
        case "toolResult":
            result = {"type": "tool_result", "tool_use_id": fields.get("toolUseId")}
            failure = {"is_error": True} if fields.get("status") == "error" else {}
            return {**result, "content": _blocks(fields.get("content")), **failure}
    return None


def _media(kind: str, fields: Json) -> Json:
    extension = fields.get("format")
    media_type = f"{kind}/{extension}"
    if kind == "document":
        media_type = mimetypes.types_map.get(f".{extension}", f"application/{extension}")
    match fields.get("source"):
        case {"bytes": data}:
            source = base64_source(media_type, data)
        case {"s3Location": {"uri": uri}}:
            source = {"type": "url", "url": uri}
        case {"text": text}:
            source = {"type": "text", "media_type": "text/plain", "data": text}
        case other:
            source = {"type": "content", "content": _blocks(as_object(other).get("content"))}
    return media_block(media_type, source) | given({"title": fields.get("name")})
