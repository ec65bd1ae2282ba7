"""Helicone's requests, from its export tool or its query API."""

from collections.abc import Iterator
from typing import Any

from conversations.formats.files.base import Fields
from conversations.formats.files.exports import calls
from conversations.formats.files.exports.spool import Part
from conversations.formats.files.exports.values import count_in, first, milliseconds, parsed, time_of
from conversations.formats.providers.values import as_object

NAME = "Helicone"

_NO_CACHE_COUNTS = (
    "Helicone's CSV has no counts of cached tokens, so these costs may be too low. Export JSON."
)


def matches(record: Fields) -> bool:
    return "request_created_at" in record and ("response_status" in record or "request_body" in record)


def read(record: Fields) -> Iterator[Part]:
    start, answer = time_of(record["request_created_at"]), _json(record.get("response_body"))
    counted = ("prompt_tokens", "completion_tokens", "prompt_cache_read_tokens", "prompt_cache_write_tokens")
    usage = calls.rebuilt_usage(*(count_in(record, name) for name in counted))
    if thought := count_in(record, "reasoning_tokens"):  # Helicone keeps each kind of token apart.
        usage["output_tokens"] = (usage.get("output_tokens") or 0) + thought
    model = first(record, "response_model", "model", "request_model")
    is_placeholder = "helicone_error" in as_object(answer) or "heliconeMessage" in as_object(answer)
    call = calls.bodies(
        _json(record.get("request_body")), None if is_placeholder else answer, model=model, usage=usage
    )
    if counted[2] not in record and as_object(call.get("response")).get("usage") is usage:
        call["warnings"].append(_NO_CACHE_COUNTS)
    if "embed" in str(model):
        call = calls.as_embedding(call)
    if str(record.get("cache_reference_id") or "").strip("0-"):
        call = calls.from_cache(call)
    call_id = first(record, "response_id", "request_id")
    call |= {
        "key": call_id and f"helicone:{call_id}",
        "created_at": start,
        "latency_ms": count_in(record, "delay_ms")
        or milliseconds(start, time_of(record.get("response_created_at"))),
        "first_token_ms": count_in(record, "time_to_first_token") or None,
        **_failure(record, answer),
    }
    properties = as_object(_json(first(record, "request_properties", "properties")))
    lower = {name.lower(): value for name, value in properties.items()}
    labels = calls.labels_in(lower) | {"app": first(lower, "app", "appname")}
    labels["user_id"] = record.get("request_user_id") or labels.get("user_id")
    labels["session_id"] = lower.get("helicone-session-id") or labels.get("session_id")
    own = {name: value for name, value in properties.items() if not name.lower().startswith("helicone-")}
    step = calls.Step(call_id, None, labels, calls.tags_in(own, []), call)
    yield Part(calls.assemble, str(call_id or start), step, start)


def _json(cell: Any) -> Any:
    """The export tool doubles the quotes in a CSV cell twice."""
    return parsed(cell.replace('""', '"') if isinstance(cell, str) and cell.startswith('{""') else cell)


def _failure(record: Fields, answer: Any) -> Fields:
    """A status below zero is Helicone's own, for a call that timed out, was cancelled or is pending."""
    status = int(float(record.get("response_status") or 0))
    if status < 400 and status >= 0:
        return {}
    error = as_object(as_object(answer).get("error"))
    failure = {
        "status": status if status > 0 else None,
        "type": error.get("type") or "error",
        "message": error.get("message") or f"Helicone's status is {status}.",
    }
    return {"error": failure, "response": None} if status > 0 else {"error": failure}
