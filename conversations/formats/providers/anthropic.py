"""Anthropic's Messages API. Its form is the one that is stored, so its bodies are not converted."""

import re
from collections import Counter
from typing import Any

from conversations.formats.providers.values import Json, as_object

PROVIDER = "anthropic"

_BEDROCK_PREFIX = re.compile(r"(?:^|[/:])(?!global\.)((?:[a-z-]+\.)?anthropic\.)(?=claude-)")
_BEDROCK_SUFFIX = re.compile(r"(?:-\d{8})?(?:-v\d[\w:]*)?$")
_MAX_EDITS = 20


def is_request(request: Json) -> bool:
    return True


def is_response(response: Json) -> bool:
    return True


def read_request(request: Json) -> Json:
    thread = as_object(request.get("thread"))
    return {
        "previous_response_id": thread.get("previous_message_id"),
        "model": request.get("modelId"),  # Of Bedrock's InvokeModel, whose body names no model.
    }


def read_response(response: Json) -> Json:
    return {}


def billed_model(requested: str, answered: str) -> str:
    """Bedrock's response may name the plain model, though the request's regional id sets the rate."""
    regional = _BEDROCK_PREFIX.search(requested)
    if not regional or not answered.startswith("claude-"):
        return answered or requested
    is_same = _BEDROCK_SUFFIX.sub("", requested[regional.end() :]) == _BEDROCK_SUFFIX.sub("", answered)
    return requested if is_same else regional[1] + answered


def billed_usage(usage: Json, model: str, content: Any, stop_reason: Any, stop_details: Any) -> Json:
    """The usage, with what else in the response decides whether Claude's refusals are billed."""
    blocks = content if isinstance(content, list) else []
    if usage.get("iterations") and (fallbacks := [each for each in blocks if each.get("type") == "fallback"]):
        usage = {**usage, "fallback_categories": [_category(each.get("trigger")) for each in fallbacks]}
    # The count decides, since a report may leave out the content.
    if stop_reason == "refusal" and usage.get("output_tokens") == 0 and "claude" in model.lower():
        usage = {"early_refusal": {"category": _category(stop_details)}, **usage}
    return usage


def context_edits(content: Any, usage: Json, management: Any, transformations: Any) -> list[Json]:
    """What the server says that it dropped from the prompt."""
    edits = [_summary(each) for each in _objects_in(as_object(management).get("applied_edits"))]
    compactions = [each for each in _objects_in(content) if each.get("type") == "compaction"]
    if compactions:  # One with no summary failed, and the server ignores it.
        is_compacted = any(each.get("content") or each.get("encrypted_content") for each in compactions)
    else:
        is_compacted = any(each.get("type") == "compaction" for each in _objects_in(usage.get("iterations")))
    if is_compacted:
        edits.append({"type": "compaction"})
    dropped = (each for each in _objects_in(transformations) if each.get("type") == "thinking_dropped")
    for reason, blocks in Counter(str(each.get("reason")) for each in dropped).items():
        edits.append(_summary({"type": "thinking_dropped", "reason": reason, "blocks": blocks}))
    return edits[:_MAX_EDITS]


def diagnostics(given: Any) -> Json:
    """Why the prompt cache missed. Empty after a hit, and while the diagnosis is pending."""
    reason = _summary(as_object(as_object(given).get("cache_miss_reason")))
    return {"cache_miss_reason": reason} if reason else {}


def _summary(fields: Json) -> Json:
    """Counts and short names only, so that no message's text is kept beside the transcript."""
    return {
        name: value
        for name, value in fields.items()
        if isinstance(value, int)
        or (isinstance(value, str) and name in ("type", "reason") and len(value) < 100)
    }


def _objects_in(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _category(details: Any) -> str | None:
    category = as_object(details).get("category")
    return category if isinstance(category, str) else None
