"""Gemini's `generateContent`: REST bodies in camelCase, and the Python SDK's arguments and dumps."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from conversations.context.blocks import as_json
from conversations.formats import openai
from conversations.formats.providers.values import (
    Json,
    as_object,
    base64_source,
    count,
    given,
    media_block,
    objects,
    other_answers,
    renamed,
    text_block,
    thinking_block,
    tool,
    without,
)

PROVIDER = "google"

_RESPONSE_FIELDS = ("candidates", "usageMetadata", "usage_metadata", "promptFeedback", "prompt_feedback")
_SETTINGS = {
    "maxOutputTokens": "max_tokens",
    "stopSequences": "stop_sequences",
    "topP": "top_p",
    "topK": "top_k",
}
_REFUSALS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR")
_TOKEN_TYPES = {"AUDIO": "audio", "IMAGE": "image", "DOCUMENT": "image", "VIDEO": "video"}
_URL_SAFE_BASE64 = str.maketrans("-_", "+/")  # The SDK dumps bytes in that alphabet, and REST does not.
_AUTOMATIC_CALLS = (
    "The SDK called functions by itself, and its response has only the last call's usage. "
    "Disable automatic_function_calling to have each call charged."
)


def is_request(request: Json) -> bool:
    return "contents" in request


def is_response(response: Json) -> bool:
    return not response.keys().isdisjoint(_RESPONSE_FIELDS) and "usage" not in response


def read_request(request: Json) -> Json:
    fields = _fields(request)
    for name in ("config", "generationConfig"):
        fields = _fields(fields.pop(name, None)) | fields
    settings = without(fields, "contents", "systemInstruction", "tools", "httpOptions")
    if "embed" in str(fields.get("model")):
        return {"request": {"model": fields["model"]}, "is_embedding": True}
    instructions = [
        block for message in _messages(fields.get("systemInstruction")) for block in message["content"]
    ]
    converted = {
        "system": instructions or None,
        "tools": [each for group in _listed(fields.get("tools")) for each in _tools(group)] or None,
        "messages": list(_messages(fields.get("contents"))),
    }
    return {
        "request": renamed(settings, _SETTINGS) | given(converted),
        "has_server_history": bool(fields.get("cachedContent")),
    }


def read_response(response: Json) -> Json:
    fields = _fields(response)
    if not _fields(fields.get("usageMetadata")):
        raise ValueError("the response has no usageMetadata. For a stream, take it from the last chunk")
    candidates = [_fields(each) for each in objects(fields.get("candidates"), "candidates")]
    candidate = candidates[0] if candidates else {}
    content = list(_blocks(_fields(candidate.get("content")).get("parts")))
    usage = convert_usage(fields["usageMetadata"])
    if queries := _listed(_fields(candidate.get("groundingMetadata")).get("webSearchQueries")):
        usage["server_tool_use"] = {"web_search_requests": len(queries)}
    is_blocked = _fields(fields.get("promptFeedback")).get("blockReason")
    history = _listed(fields.get("automaticFunctionCallingHistory"))
    made_calls = bool(history) and any(
        each.get("type") == "tool_result" for each in _message(history[-1])["content"]
    )
    return {
        "response": {
            "id": fields.get("responseId"),
            "model": fields.get("modelVersion"),
            "content": content,
            "stop_reason": "refusal" if is_blocked else _stop_reason(candidate.get("finishReason"), content),
            "usage": usage,
        },
        "is_embedding": "embeddings" in fields or "embedding" in fields,
        "warnings": other_answers(candidates) + [_AUTOMATIC_CALLS] * made_calls,
    }


def convert_usage(usage: Json) -> Json:
    """Cached tokens are inside the prompt's figure. Thoughts and tools' prompts come on top."""
    counts = _fields(usage)
    read = count(counts, "cachedContentTokenCount")
    by_token_type: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for source, signs in {
        "promptTokensDetails": {"input_tokens": 1},
        "toolUsePromptTokensDetails": {"input_tokens": 1},
        "cacheTokensDetails": {"input_tokens": -1, "cache_read_input_tokens": 1},
        "candidatesTokensDetails": {"output_tokens": 1},
    }.items():
        for detail in map(_fields, objects(counts.get(source), source)):
            if token_type := _TOKEN_TYPES.get(str(detail.get("modality"))):
                tokens = by_token_type[token_type]
                for name, sign in signs.items():
                    tokens[name] = max(0, tokens[name] + sign * count(detail, "tokenCount"))
    thoughts = count(counts, "thoughtsTokenCount")
    converted = {
        "input_tokens": count(counts, "promptTokenCount") - read + count(counts, "toolUsePromptTokenCount"),
        "output_tokens": count(counts, "candidatesTokenCount") + thoughts,
        "cache_read_input_tokens": read,
        "output_tokens_details": {"thinking_tokens": thoughts} if thoughts else None,
        "by_token_type": {name: dict(tokens) for name, tokens in by_token_type.items()} or None,
        "service_tier": _service_tier(counts),
    }
    return given(converted)


def _service_tier(counts: Json) -> str | None:
    """The Gemini API names a service tier, and Vertex AI a traffic type."""
    for name, prefix in (("serviceTier", "service_tier_"), ("trafficType", "traffic_type_")):
        tier = str(counts.get(name, "")).lower().removeprefix(prefix).removeprefix("on_demand_")
        if tier not in ("", "unspecified", "standard", "on_demand"):
            return tier
    return None


def _stop_reason(reason: Any, content: list[Json]) -> str | None:
    if reason == "STOP":
        return "tool_use" if any(block["type"] == "tool_use" for block in content) else "end_turn"
    return "refusal" if str(reason).removeprefix("IMAGE_") in _REFUSALS else reason and str(reason).lower()


def _messages(contents: Any) -> Iterator[Json]:
    """The SDK also takes bare text and parts. A run of them is one message."""
    for speaker, group in groupby(_listed(contents), _speaker):
        if speaker is None:
            yield from (_message(content) for content in group)
        else:
            yield _message({"role": speaker, "parts": [part for each in group for part in _listed(each)]})


def _speaker(item: Any) -> str | None:
    """Whose a bare part is. None for a whole content, which names its own role."""
    fields = _fields(item)
    if "parts" in fields or "role" in fields:
        return None
    return "model" if "functionCall" in fields else "user"


def _message(value: Any) -> Json:
    content = _fields(value)
    role = "assistant" if content.get("role") in ("model", "assistant") else "user"
    return {"role": role, "content": list(_blocks(content.get("parts")))}


def _blocks(parts: Any) -> Iterator[Json]:
    for part in _listed(parts):
        fields = {"text": part} if isinstance(part, str) else _fields(part)
        if fields.get("text"):
            yield thinking_block(fields["text"]) if fields.get("thought") else text_block(fields["text"])
        elif fields := without(fields, "text", "thought", "thoughtSignature"):
            yield _block(fields)


def _block(part: Json) -> Json:
    # A call often has no id, and its name then pairs it with its result.
    if call := _fields(part.get("functionCall")):
        return openai.tool_use(call.get("id") or call.get("name"), call.get("name"), call.get("args"))
    if result := _fields(part.get("functionResponse")):
        text, media = as_json(result.get("response", {})), list(_blocks(result.get("parts")))
        content = [text_block(text), *media] if media else text
        return {
            "type": "tool_result",
            "tool_use_id": result.get("id") or result.get("name"),
            "content": content,
        }
    if blob := _fields(part.get("inlineData")):
        data = str(blob.get("data", "")).translate(_URL_SAFE_BASE64)
        return media_block(blob.get("mimeType"), base64_source(blob.get("mimeType"), data))
    if file := _fields(part.get("fileData")) or ("uri" in part and part):
        return media_block(file.get("mimeType"), {"type": "url", "url": file.get("fileUri", file.get("uri"))})
    if code := _fields(part.get("executableCode")):
        return {"type": "server_tool_use", "id": "code", "name": "code_execution", "input": code}
    if ran := _fields(part.get("codeExecutionResult")):
        return {"type": "code_execution_tool_result", "tool_use_id": "code", "content": ran.get("output", "")}
    return {**part, "type": next(iter(part))}


def _tools(group: Any) -> Iterator[Json]:
    if isinstance(group, str):  # The name of a Python function, which the SDK describes by itself.
        yield tool(group, None, None)
    for name, value in _fields(group).items():
        if name != "functionDeclarations":
            yield {"type": name, "name": name}  # Its settings may hold credentials.
            continue
        for each in map(_fields, objects(value, name)):
            schema = each.get("parametersJsonSchema") or _json_schema(each.get("parameters"))
            yield tool(each.get("name"), each.get("description"), schema)


def _json_schema(schema: Any) -> Json:
    """Gemini's own schema names its types in capitals."""
    fields = _fields(schema)
    if isinstance(fields.get("type"), str):
        fields["type"] = fields["type"].lower()
    if "properties" in fields:
        fields["properties"] = {
            name: _json_schema(each) for name, each in as_object(fields["properties"]).items()
        }
    if "items" in fields:
        fields["items"] = _json_schema(fields["items"])
    if "anyOf" in fields:
        fields["anyOf"] = [_json_schema(each) for each in _listed(fields["anyOf"])]
    return fields


def _fields(value: Any) -> Json:
    """One object's fields under their REST names. Deeper keys may be the user's own, and stay."""
    return {_rest_name(name): each for name, each in as_object(value).items() if each is not None}


def _rest_name(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(word.capitalize() for word in others)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
