"""Each provider's requests and responses, turned into Anthropic's form.

A format's `read_request` and `read_response` each return fields of a `CallIn`, still to be validated.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from conversations.formats.providers import (
    anthropic,
    anthropic_batches,
    bedrock,
    errors,
    gemini,
    openai_chat,
    openai_embeddings,
    openai_responses,
)
from conversations.formats.providers.values import Json, as_object, given


class Format(Protocol):
    PROVIDER: str

    def is_request(self, request: Json) -> bool: ...
    def is_response(self, response: Json) -> bool: ...
    def read_request(self, request: Json) -> Json: ...
    def read_response(self, response: Json) -> Json: ...


class UsageFormat(NamedTuple):
    marker: str
    convert: Callable[[Json], Json]


# The first that knows a body reads it. Anthropic's own form takes what is left.
FORMATS: tuple[Format, ...] = (
    anthropic_batches,
    bedrock,
    gemini,
    openai_embeddings,
    openai_responses,
    openai_chat,
    anthropic,
)
_USAGE_FORMATS = (
    UsageFormat("input_tokens_details", openai_responses.convert_usage),
    UsageFormat("input_token_details", openai_responses.convert_langchain_usage),
    UsageFormat("prompt_tokens", openai_chat.convert_usage),
    UsageFormat("promptTokenCount", gemini.convert_usage),
    UsageFormat("prompt_token_count", gemini.convert_usage),
    UsageFormat("inputTokens", bedrock.convert_usage),
)


def read_call(call: Json) -> Json:
    """The same call with its request and response in Anthropic's form, and what they say besides."""
    request, response = call.get("request"), call.get("response")
    found: Json = {"warnings": []}
    formats: list[Format] = []
    if errors.is_error_body(response):
        found |= {"response": None, "error": response}
    elif isinstance(response, dict):
        formats.append(_response_format(response))
        _add(found, formats[0].read_response(response))
    if isinstance(request, dict):
        formats.append(_request_format(request, formats[0] if formats else None))
        _add(found, formats[-1].read_request(request))
    if formats:
        found["provider"] = formats[0].PROVIDER
    converted: Json = {name: found[name] for name in ("request", "response") if name in found}
    return {**found, **given(call), **converted, "warnings": found["warnings"]}


def usage_in(response: Any) -> Json | None:
    """The usage of another provider's whole response, with its service tier and searches."""
    if not isinstance(response, dict):
        return None
    reader = _response_format(response)
    try:
        converted = {} if reader is anthropic else reader.read_response(response)
    except ValueError:
        return None
    return as_object(converted.get("response")).get("usage")


def convert_usage(usage: Any) -> Any:
    """Any provider's usage in Anthropic's form. Converting it again changes nothing."""
    if not isinstance(usage, dict) or ("input_tokens" in usage and "cache_read_input_tokens" in usage):
        return usage
    for marker, convert in _USAGE_FORMATS:
        if usage.get(marker) is not None:
            return convert(usage)
    return usage


def _response_format(response: Json) -> Format:
    if response.get("type") == "message":
        return anthropic
    return next(each for each in FORMATS if each.is_response(response))


def _request_format(request: Json, answered_in: Format | None) -> Format:
    """A plain request can look like another format's. Its response then settles it."""
    if answered_in is anthropic and str(request.get("model")).startswith("claude-"):
        return anthropic
    found = next(each for each in FORMATS if each.is_request(request))
    is_lookalike = answered_in is openai_embeddings or (
        found is anthropic and answered_in in (openai_chat, bedrock)
    )
    return answered_in if answered_in and is_lookalike else found


def _add(found: Json, fields: Json) -> None:
    warnings = found["warnings"] + fields.get("warnings", [])
    found |= {name: value for name, value in fields.items() if value or name in ("request", "response")}
    found["warnings"] = warnings
