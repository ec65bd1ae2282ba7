"""LiteLLM's `otel` callback. It writes GenAI's attributes, but keeps the cache's counts elsewhere."""

from typing import Any

from conversations.formats import openai, providers
from conversations.formats.otlp import reports
from conversations.formats.otlp.conventions import genai
from conversations.formats.otlp.reports import Report
from conversations.formats.otlp.spans import Json, Span, evaluated
from conversations.formats.providers.values import as_object, given, text_block
from conversations.formats.records import REBUILT_FROM

_RAW = "raw_gen_ai_request"
_USAGE = "metadata.usage_object"
_MARKS = ("litellm.call_id", _USAGE, "hidden_params")
_REQUEST = ("messages", "system", "tools", "max_tokens", "model", "metadata")
_RESPONSE = ("role", "content", "choices", "model", "stop_reason", "usage")


def wrote(span: Span) -> bool:
    return span.name == _RAW or not span.attributes.keys.isdisjoint(_MARKS)


def read(span: Span) -> Report | None:
    if span.name == _RAW:
        return _raw(span)
    if not genai.wrote(span) and not span.attributes.get("gen_ai.usage.input_tokens"):
        return None
    if (report := genai.read(span)) is None:
        return None
    if span.attributes.get("litellm.cache_hit") is True:  # LiteLLM answered from its own cache.
        report.response_id, report.usage = None, reports.rebuilt_usage(0, 0)
    elif not report.is_embedding:
        report.usage = _usage(as_object(evaluated(span.attributes.get(_USAGE)))) or report.usage
    report.reply, report.lacks_tool_ids = _with_tool_calls(span, report.reply), True
    return report


def _raw(span: Span) -> Report | None:
    """The child span with the provider's own bodies. A stream's has no response.

    Its id is left out, since LiteLLM's logs know the call by LiteLLM's own.
    """
    if not (names := [name for name in span.attributes.names("llm.") if name.endswith(".usage")]):
        return None
    prefix = names[0].removesuffix("usage")
    fields = {name: evaluated(span.attributes.get(prefix + name)) for name in {*_REQUEST, *_RESPONSE}}
    report = reports.of_response(given({name: fields[name] for name in _RESPONSE}))
    if isinstance(fields["messages"], list):
        report.request = given({name: fields[name] for name in _REQUEST})
    return report if report.usage and (fields["content"] or fields["choices"]) else None


def _usage(counts: Json) -> Json | None:
    if counts.get("prompt_tokens") is None:
        return None
    details = as_object(counts.get("prompt_tokens_details"))
    split = reports.cache_split(as_object(details.get("cache_creation_token_details")))
    return {**providers.convert_usage(given(counts)), **split, REBUILT_FROM: "span"}


def _with_tool_calls(span: Span, reply: Any) -> Any:
    """They are not in `gen_ai.output.messages`, and come without their ids."""
    calls = [each for each in span.attributes.items("gen_ai.completion") if "function_call.name" in each]
    blocks = reply if isinstance(reply, list) else [text_block(reply)] if reply else []
    if not calls or any(as_object(block).get("type") == "tool_use" for block in blocks):
        return reply
    named = ((call["function_call.name"], call.get("function_call.arguments")) for call in calls)
    return [*blocks, *(openai.tool_use(name, name, arguments) for name, arguments in named)]
