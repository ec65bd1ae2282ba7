"""OpenTelemetry's GenAI conventions, old and new.

Anthropic's SDKs, OpenLLMetry, pydantic-ai, Strands and the Vercel AI SDK 7 write them.
"""

from typing import Any

from conversations.formats.otlp import events, messages, reports
from conversations.formats.otlp.reports import Report
from conversations.formats.otlp.spans import Attributes, Event, Json, Span, parsed
from conversations.formats.providers.values import as_object, given
from conversations.formats.records import REBUILT_FROM

_CHATS = ("chat", "text_completion", "completion", "acompletion", "generate_content")
_EMBEDDINGS = ("embeddings", "embedding", "aembedding")
# An agent's span adds up the usage of the calls under it.
_OTHER_WORK = ("invoke_agent", "create_agent", "agent_step", "invoke_workflow", "execute_tool")
_OPERATION = ("gen_ai.operation.name", "llm.request.type")
_MODEL = ("gen_ai.response.model", "gen_ai.request.model")
_PROMPT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens")
_CACHE_READ = (
    *(f"gen_ai.usage.{name}" for name in ("cache_read.input_tokens", "cache_read_input_tokens")),
    *(f"gen_ai.usage.details.{name}" for name in ("cache_read_tokens", "cache_read_input_tokens")),
    "gen_ai.usage.input_tokens.cached",
)
_CACHE_WRITE = (
    *(f"gen_ai.usage.cache_{verb}{dot}input_tokens" for verb in ("write", "creation") for dot in "._"),
    *(f"gen_ai.usage.details.{name}" for name in ("cache_write_tokens", "cache_creation_input_tokens")),
)


def wrote(span: Span) -> bool:
    get = span.attributes.get
    if operation := get(*_OPERATION):
        return operation in (*_CHATS, *_EMBEDDINGS, *_OTHER_WORK)
    return bool(get(*_MODEL) and get(*_PROMPT_TOKENS) is not None)


def read(span: Span) -> Report | None:
    operation = span.attributes.get(*_OPERATION)
    if operation in _EMBEDDINGS:
        tokens = span.attributes.get(*_PROMPT_TOKENS, "gen_ai.usage.total_tokens", "llm.usage.total_tokens")
        return reports.of_embedding(span.attributes.get(*_MODEL), tokens)
    return None if operation in _OTHER_WORK else read_chat(span)


def read_chat(span: Span) -> Report:
    get = span.attributes.get
    reasons = get("gen_ai.response.finish_reasons", "gen_ai.completion.0.finish_reason")
    report = Report(
        response_id=get("gen_ai.response.id"),
        model=get(*_MODEL),
        requested_model=get("gen_ai.request.model"),
        refusal_category=get("anthropic.message.stop_details.category"),
        usage=_usage(span.attributes),
        stop_reason=get("anthropic.message.stop_reason")
        or (reasons[0] if reasons and isinstance(reasons, list) else reasons),
    )
    report.fill(events.whole(*(get(f"gen_ai.{name}") for name in events.WHOLE)))
    if not (report.request and report.reply):
        report.fill(_flat(span)).fill(_in_events(span))
    if get("anthropic.content.truncated"):
        _mark_truncated(report)
    if report.request:
        settings = {"model": report.requested_model, "max_tokens": get("gen_ai.request.max_tokens")}
        report.request = given(settings) | report.request
        if "tools" not in report.request and (tools := _flat_tools(span.attributes)):
            report.request["tools"] = tools
    return report


def _usage(span: Attributes) -> Json | None:
    counts = [
        reports.count(span.get(*names))
        for names in (
            _PROMPT_TOKENS,
            ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
            _CACHE_READ,
            _CACHE_WRITE,
        )
    ]
    # Older versions of Strands count cached tokens beside the prompt, as their total shows.
    is_beside = span.get("gen_ai.usage.total_tokens") == sum(filter(None, counts))
    if (usage := reports.rebuilt_usage(*counts, includes_cache=not is_beside)) is None:
        return None
    if span.get("anthropic.message.stop_reason"):
        usage[REBUILT_FROM] = "sdk_span"
    tiers = (
        f"{sender}.response.service_tier" for sender in ("anthropic", "openai", "gen_ai.openai", "gen_ai")
    )
    if tier := span.get(*tiers):
        usage["service_tier"] = tier
    if searches := span.get("gen_ai.usage.details.web_search_requests"):
        usage["server_tool_use"] = {"web_search_requests": searches}
    if split := _counts(span, "anthropic.usage.cache_creation", reports.LIFETIMES):
        usage["cache_creation"] = split
    if compaction := _counts(span, "anthropic.usage.compaction", ("input_tokens", "output_tokens")):
        usage["iterations"] = [{"type": "compaction", **compaction}]
    return usage


def _counts(span: Attributes, prefix: str, names: tuple[str, ...]) -> Json:
    return {name: count for name in names if (count := span.get(f"{prefix}.{name}"))}


def _flat(span: Span) -> Report:
    """The older `gen_ai.prompt.N` and `gen_ai.completion.N`. A reply's thinking may be one of its own."""
    sent = [messages.of_flat(each) for each in span.attributes.items("gen_ai.prompt")]
    replies = [each for each in span.attributes.items("gen_ai.completion") if each.get("role") != "thinking"]
    return Report(
        request=messages.request_of([each for each in sent if "role" in each]),
        reply=messages.reply_of(messages.of_flat(replies[0])) if replies else None,
        is_cut=bool(sent and span.dropped_attributes),
    )


def _flat_tools(span: Attributes) -> list[Json] | None:
    flat = span.items("llm.request.functions")
    schemas = (as_object(parsed(each.get("parameters") or each.get("input_schema"))) for each in flat)
    return messages.tools_of(
        [
            each | {"parameters": schema or {"type": "object"}}
            for each, schema in zip(flat, schemas, strict=True)
        ]
    )


def _in_events(span: Span) -> Report:
    """Early versions of pydantic-ai put a list of events in one attribute."""
    listed = span.attributes.json("events")
    packed = map(as_object, listed) if isinstance(listed, list) else ()
    report = events.read([*span.events, *(Event(str(each.get("event.name")), 0, each) for each in packed)])
    report.is_cut = report.is_cut or bool(report.request and span.dropped_events)
    return report


def _mark_truncated(report: Report) -> None:
    """Anthropic's SDKs drop whole parts, the oldest first. They shorten one only if it is the last left."""
    report.is_cut = True
    sent: list[Any] = [each for each in (report.request or {}).get("messages", []) if each["content"]]
    if len(sent) > 1 and isinstance(first := sent[0]["content"], list) and first[0].get("type") != "text":
        del sent[0]  # It may have lost its opening, and would then be stored as another message.
    report.request = {**report.request, "messages": sent} if report.request and sent else None
