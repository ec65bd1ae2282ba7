"""Langfuse's SDKs. A generation's input and output are whatever the integration or the bot gave them."""

from datetime import datetime
from typing import Any

from conversations.formats import providers
from conversations.formats.otlp import messages, reports
from conversations.formats.otlp.conventions import genai
from conversations.formats.otlp.reports import Report
from conversations.formats.otlp.spans import Json, Span, parsed
from conversations.formats.providers.values import as_object
from conversations.formats.records import REBUILT_FROM

_OBSERVATION = "langfuse.observation"
_TYPE = f"{_OBSERVATION}.type"
_MODEL = (f"{_OBSERVATION}.model.name", f"{_OBSERVATION}.model")
_USAGE = f"{_OBSERVATION}.usage_details"
_CALLS = ("generation", "embedding")
_READ = ("cache_read_input_tokens", "input_cache_read", "input_cached_tokens", "input_priority_cache_read")
_WRITTEN = ("cache_creation_input_tokens", "input_cache_creation", "input_cache_write_tokens")


def wrote(span: Span) -> bool:
    kind = span.attributes.get(_TYPE)
    return kind in _CALLS or _USAGE in span.attributes.keys or bool(kind and not genai.wrote(span))


def read(span: Span) -> Report | None:
    get = span.attributes.get
    if get(_TYPE) not in (*_CALLS, None):
        return None
    model, usage = get(*_MODEL), usage_of(as_object(span.attributes.json(_USAGE)))
    if get(_TYPE) == "embedding":
        return reports.of_embedding(model, usage and usage.get("input_tokens"))
    sent, answered = get(f"{_OBSERVATION}.input"), get(f"{_OBSERVATION}.output")
    settings = as_object(span.attributes.json(f"{_OBSERVATION}.model.parameters"))
    request = None if reports.is_cut_json(sent) else _request(_value(sent))
    report = Report(
        model=model,
        usage=usage,
        request=request and {"model": model, "max_tokens": settings.get("max_tokens"), **request},
        provider=_value(get(f"{_OBSERVATION}.metadata.ls_provider")),
        first_token_ms=_first_token_ms(span),
        is_cut=reports.is_cut_json(answered) or (not request and reports.is_cut_json(sent)),
        is_detached=True,
    )
    if not reports.is_cut_json(answered):
        report.reply = _reply(_value(answered))
        report = reports.of_response(_whole(_value(answered))).fill(report)
    return report.fill(genai.read_chat(span))


def _value(text: Any) -> Any:
    """The Python SDK leaves a string as it is, and writes any other value as JSON."""
    return found if isinstance(found := parsed(text), dict | list | str) else text


def _whole(output: Any) -> Any:
    return output if "usage" in as_object(output) else None


def _request(sent: Any) -> Json | None:
    match sent:
        case str():
            return messages.request_of([{"role": "user", "content": sent}])
        case {"kwargs": dict(arguments)} if "messages" in arguments:  # From `@observe`.
            return _request(arguments)
        case {"messages": list(listed)}:
            return messages.request_of(
                listed, system=sent.get("system"), tools=messages.tools_of(sent.get("tools"))
            )
        case [{"role": _}, *_]:
            # The LangChain handler adds each tool's definition as a message.
            tools = [each["content"] for each in sent if _is_definition(each)]
            listed = [each for each in sent if not _is_definition(each)]
            return messages.request_of(listed, tools=messages.tools_of(tools))
    return None


def _is_definition(message: Any) -> bool:
    match message:
        case {"role": "tool", "content": dict()}:
            return "tool_call_id" not in message
    return False


def _reply(output: Any) -> Any:
    match output:
        case {"role": _} | {"tool_calls": _}:
            return messages.reply_of(output)
        case [{"role": _} as message, *_]:
            return messages.reply_of(message)
        case str() | [{"type": _}, *_]:
            return messages.reply_of({"content": output})
    return output and messages.tool_result(output)


def usage_of(details: Json) -> Json | None:
    """`input` and `output` leave out whatever has a key of its own. A provider's usage may come as it is."""
    if "input" not in details and "output" not in details:
        return {**providers.convert_usage(details), REBUILT_FROM: "span"} if details else None
    counts = {name: count for name, count in details.items() if isinstance(count, int)}
    split = reports.cache_split(counts, "cache_creation_") or reports.cache_split(counts, "input_")
    read = next(filter(None, map(counts.get, _READ)), 0)
    written = next(filter(None, map(counts.get, _WRITTEN)), sum(split.get("cache_creation", {}).values()))
    prompt, output = (_with_details(details, side) for side in ("input", "output"))
    if "total" in counts and any(name.startswith("input_") for name in counts):
        # The handler takes cache writes off `input` twice where LangChain also gives their split.
        prompt = max(counts["total"] - (output or 0) - read - written, 0)
    usage = reports.rebuilt_usage(prompt, output, read, written, includes_cache=False)
    return usage and usage | split


def _with_details(details: Json, side: str) -> int | None:
    """Such as `output` with `output_reasoning`. The cache has rates of its own."""
    if (own := reports.count(details.get(side))) is None:
        return None
    apart = ("cache", "ephemeral", "priority", f"{side}_tokens")
    extras = (
        name for name in details if name.startswith(f"{side}_") and not any(word in name for word in apart)
    )
    return own + sum(reports.count(details[name]) or 0 for name in extras)


def _first_token_ms(span: Span) -> float | None:
    try:
        began = datetime.fromisoformat(
            str(_value(span.attributes.get(f"{_OBSERVATION}.completion_start_time")))
        )
    except ValueError:
        return None
    return began.timestamp() * 1000 - span.start / 1e6 if began.tzinfo else None
