"""The Vercel AI SDK's `ai.*` spans, up to version 6. Version 7 writes GenAI's."""

from conversations.formats.otlp import messages, reports
from conversations.formats.otlp.reports import Report
from conversations.formats.otlp.spans import Attributes, Json, Span
from conversations.formats.providers.values import as_object, text_block, thinking_block

_OPERATION = "ai.operationId"


def wrote(span: Span) -> bool:
    return _OPERATION in span.attributes.keys


def read(span: Span) -> Report | None:
    """The span around these, such as `ai.streamText`, repeats their sum."""
    get = span.attributes.get
    operation, asked = str(get(_OPERATION)), get("ai.model.id", "gen_ai.request.model")
    if operation.endswith(".doEmbed"):
        return reports.of_embedding(asked, get("ai.usage.tokens"))
    if not operation.endswith((".doGenerate", ".doStream")):
        return None
    request = messages.request_of(
        span.attributes.json("ai.prompt.messages"),
        model=asked,
        max_tokens=get("gen_ai.request.max_tokens", "ai.settings.maxOutputTokens"),
        tools=messages.tools_of(get("ai.prompt.tools")),
    )
    return Report(
        response_id=get("ai.response.id", "gen_ai.response.id"),
        model=get("ai.response.model", "gen_ai.response.model") or asked,
        requested_model=asked,
        usage=_usage(span.attributes),
        stop_reason=get("ai.response.finishReason"),
        request=request,
        reply=_reply(span.attributes),
        is_cut=not request and reports.is_cut_json(get("ai.prompt.messages")),
    )


def _usage(span: Attributes) -> Json | None:
    output = span.get("ai.usage.outputTokens", "ai.usage.completionTokens", "gen_ai.usage.output_tokens")
    anthropic = as_object(as_object(span.json("ai.response.providerMetadata")).get("anthropic"))
    if (whole := as_object(anthropic.get("usage"))) and whole.get("input_tokens") is not None:
        # Version 5 keeps the usage that a stream began with.
        return whole if whole.get("iterations") or output is None else whole | {"output_tokens": output}
    read = span.get("ai.usage.inputTokenDetails.cacheReadTokens")
    is_old_anthropic = read is None and str(span.get("ai.model.provider")).startswith("anthropic")
    return reports.rebuilt_usage(
        span.get("ai.usage.inputTokens", "ai.usage.promptTokens", "gen_ai.usage.input_tokens"),
        output,
        read or span.get("ai.usage.cachedInputTokens") or anthropic.get("cacheReadInputTokens"),
        span.get("ai.usage.inputTokenDetails.cacheWriteTokens") or anthropic.get("cacheCreationInputTokens"),
        includes_cache=not is_old_anthropic,
    )


def _reply(span: Attributes) -> object:
    thought, text = span.get("ai.response.reasoning"), span.get("ai.response.text", "ai.response.object")
    parts = [*([thinking_block(thought)] if thought else []), *([text_block(text)] if text else [])]
    if isinstance(calls := span.json("ai.response.toolCalls"), list):
        parts += [{**as_object(call), "type": "tool-call"} for call in calls]
    return messages.content_of(parts) or None
