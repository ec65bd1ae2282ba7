"""LangSmith's export. It has a run's inputs and outputs whole, and counts that leave the cache unsaid."""

from typing import Any

from conversations.formats import providers
from conversations.formats.otlp import langchain, messages, reports
from conversations.formats.otlp.conventions import genai
from conversations.formats.otlp.reports import Report
from conversations.formats.otlp.spans import Json, Span, parsed
from conversations.formats.providers.values import as_object
from conversations.formats.records import REBUILT_FROM

_KIND = "langsmith.span.kind"


def wrote(span: Span) -> bool:
    return _KIND in span.attributes.keys


def read(span: Span) -> Report | None:
    """It also calls a prompt template `chat`, and a retriever `embeddings`."""
    get = span.attributes.get
    kind = str(get(_KIND)).lower()
    if kind == "embedding":
        return reports.of_embedding(get("gen_ai.request.model"), get("gen_ai.usage.input_tokens"))
    if kind != "llm":
        return None
    sent, answered = get("gen_ai.prompt"), get("gen_ai.completion")
    inputs, outputs = parsed(sent), parsed(answered)
    report = langchain.read_result(outputs) or reports.of_response(outputs)
    report.is_detached = True
    report.provider = get("langsmith.metadata.ls_provider")
    report.request = _request(span, inputs)
    report.is_cut = (not inputs and reports.is_cut_json(sent)) or (
        not outputs and reports.is_cut_json(answered)
    )
    counts = as_object(outputs).get("usage_metadata") or span.attributes.json(
        "langsmith.metadata.usage_metadata"
    )
    if not report.usage and isinstance(counts, dict):
        report.usage = {**providers.convert_usage(counts), REBUILT_FROM: "span"}
    report.reply = report.reply or _wrapped_reply(outputs)
    return report.fill(genai.read_chat(span))


def _request(span: Span, inputs: Any) -> Json | None:
    if dumped := langchain.messages_in(inputs):
        return messages.request_of(
            dumped,
            model=span.attributes.get("gen_ai.request.model"),
            max_tokens=span.attributes.get("gen_ai.request.max_tokens", "langsmith.metadata.ls_max_tokens"),
            tools=messages.tools_of(span.attributes.json("gen_ai.tool.definitions")),
        )
    match inputs:
        case {"messages": [{"role": _}, *_]}:  # From `wrap_anthropic` or `wrap_openai`.
            return dict(inputs)
    return None


def _wrapped_reply(outputs: Any) -> Any:
    """The wrappers take `usage` out of a response, and `of_response` then does not know it."""
    match outputs:
        case {"choices": [{"message": message}, *_]} | {"message": message} | ({"content": _} as message):
            return messages.reply_of(message)
    return None
