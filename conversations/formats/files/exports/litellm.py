"""LiteLLM's standard logging payload, and the rows of its proxy's spend logs."""

from collections.abc import Iterator
from typing import Any

from conversations.formats.files.base import Fields, Found, Problem
from conversations.formats.files.exports import calls
from conversations.formats.files.exports.spool import Part
from conversations.formats.files.exports.values import (
    count_in,
    first,
    list_of,
    milliseconds,
    object_in,
    parsed,
    time_of,
)
from conversations.formats.providers import openai_chat
from conversations.formats.providers.values import as_object, without
from conversations.formats.records import as_uuid

NAME = "LiteLLM"

_REDACTED = "redacted-by-litellm"
_CUT = "litellm_truncated"
_NOT_SETTINGS = (
    "metadata",
    "litellm_metadata",
    "proxy_server_request",
    "secret_fields",
    "api_key",
    "headers",
)
_PROVIDERS = {"vertex_ai": "google", "gemini": "google", "bedrock_converse": "bedrock"}


def matches(record: Fields) -> bool:
    return "call_type" in record and "startTime" in record


def read(record: Fields) -> Iterator[Part]:
    metadata, start = object_in(record, "metadata"), time_of(record["startTime"])
    posted = as_object(parsed(record.get("proxy_server_request")))
    settings = object_in(record, "model_parameters") or as_object(posted.get("body")) or posted
    call_id = first(record, "id", "request_id", "litellm_call_id")
    call = _bodies(record, metadata, settings)
    if call.get("response") and record.get("status") != "failure":
        call["response"] = {**call["response"], "id": call["response"].get("id") or call_id}
    if str(record.get("cache_hit")).lower() == "true":
        call = calls.from_cache(call)
    first_token = milliseconds(start, time_of(record.get("completionStartTime")))
    provider = record.get("custom_llm_provider")
    call |= {
        "key": f"litellm:{call_id}:{start}",
        "error": _error(record, metadata),
        "created_at": start,
        "latency_ms": (latency := milliseconds(start, time_of(record.get("endTime")))),
        "first_token_ms": first_token if first_token != latency else None,
        "provider": _PROVIDERS.get(str(provider), provider) or None,
    }
    labels = {
        "user_id": _user(record, metadata, settings),
        "session_id": first(record, "session_id", "trace_id"),
        "app": metadata.get("user_api_key_alias"),
        "agent_name": record.get("agent_id"),
    }
    words = [each for each in list_of(record.get("request_tags")) if not str(each).startswith("User-Agent:")]
    own = as_object(metadata.get("spend_logs_metadata")) | {"team": metadata.get("user_api_key_team_alias")}
    step = calls.Step(call["key"], None, labels, calls.tags_in(own, words), call)
    yield Part(_assemble, str(labels["session_id"] or call_id), step, start)


def _assemble(parts: list[Part]) -> Iterator[Found | Problem]:
    """LiteLLM makes up a UUID for each request that names no session."""
    if len(parts) == 1 and as_uuid(parts[0].group):
        parts[0].value.labels["session_id"] = None
    yield from calls.assemble(parts)


def _bodies(record: Fields, metadata: Fields, settings: Fields) -> Fields:
    sent, answer = parsed(record.get("messages")) or settings, parsed(record.get("response"))
    model = str(record.get("model") or "").removeprefix(f"{record.get('custom_llm_provider')}/")
    settings = {
        name: value
        for name, value in without(settings, "model", "messages", *_NOT_SETTINGS).items()
        if not name.startswith("litellm")
    }
    if isinstance(sent, dict):
        sent = {name: value for name, value in sent.items() if name in (*settings, "messages")}
    usage = _usage(record, metadata)
    call = calls.bodies(sent, answer, model=model, usage=usage, settings=settings)
    if call.get("response") is answer and isinstance(answer, dict):
        # The response may name the proxy's alias for the model, and be logged with less of the usage.
        is_chat = "choices" in answer
        call["response"] = {**answer, "model": model or answer.get("model")} | (
            {"usage": _with_lifetimes(answer["usage"])} if is_chat else {}
        )
    if "embedding" in str(record["call_type"]):
        return calls.as_embedding(call)
    if _REDACTED in (text := str(call.get("request"))) or _CUT in text:
        call["request"] = None
        call["warnings"].append("Calls whose messages LiteLLM redacted or cut short have only their charge.")
    return call


def _usage(record: Fields, metadata: Fields) -> Fields | None:
    """LiteLLM counts as OpenAI does, with cached tokens inside the prompt's figure."""
    counts = {name: count_in(record, name) for name in ("prompt_tokens", "completion_tokens")}
    if not any(counts.values()):
        return None
    more = as_object(metadata.get("usage_object")) or as_object(metadata.get("additional_usage_values"))
    return openai_chat.convert_usage(_with_lifetimes({**more, **counts}))


def _with_lifetimes(usage: Fields) -> Fields:
    details = as_object(usage.get("prompt_tokens_details"))
    found = {
        "cache_creation": details.get("cache_creation_token_details"),
        "cache_creation_input_tokens": details.get("cache_creation_tokens"),
    }
    return usage | {name: value for name, value in found.items() if value and not usage.get(name)}


def _user(record: Fields, metadata: Fields, settings: Fields) -> Any:
    """The bot's customer, or else whoever owns the key."""
    customer = record.get("end_user") or metadata.get("user_api_key_end_user_id") or settings.get("user")
    return customer or record.get("user") or metadata.get("user_api_key_user_id")


def _error(record: Fields, metadata: Fields) -> Fields | None:
    if "failure" not in (record.get("status"), metadata.get("status")):
        return None
    error = object_in(record, "error_information") or as_object(metadata.get("error_information"))
    code = str(error.get("error_code"))
    return {
        "status": int(code) if code.isdecimal() and len(code) == 3 else None,
        "type": error.get("error_class") or "error",
        "message": error.get("error_message") or record.get("error_str") or "",
    }
