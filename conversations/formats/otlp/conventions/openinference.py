"""OpenInference. The whole request and response come before their flat copies."""

from typing import Any

from conversations.formats import openai
from conversations.formats.otlp import langchain, messages, reports
from conversations.formats.otlp.reports import CUT, Report
from conversations.formats.otlp.spans import Attributes, Json, Span, items, parsed
from conversations.formats.providers.values import as_object, given

_KIND = "openinference.span.kind"
_COUNTS = tuple(
    f"llm.token_count.{name}"
    for name in ("prompt", "completion", "prompt_details.cache_read", "prompt_details.cache_write")
)
_LANGCHAIN_SETTINGS = ("model", "max_tokens", "temperature", "thinking", "tool_choice", "output_config")


def wrote(span: Span) -> bool:
    """Past the limit on attributes, the oldest are dropped, which may be the kind."""
    return _KIND in span.attributes.keys or _COUNTS[0] in span.attributes.keys


def read(span: Span) -> Report | None:
    get = span.attributes.get
    kind = get(_KIND) or "LLM"
    if kind == "EMBEDDING":
        model = get("embedding.model_name", "llm.model_name")
        return reports.of_embedding(model, get("llm.token_count.prompt", "llm.token_count.total"))
    if kind != "LLM":
        return None
    sent, answered = get("input.value"), get("output.value")
    request, response = parsed(sent), parsed(answered)
    report = langchain.read_result(response) or reports.of_response(response)
    report.model = get("llm.model_name", "llm.request.model_name") or report.model
    report.requested_model = get("llm.request.model_name")
    report.response_id = report.response_id or get("gen_ai.response.id")
    report.stop_reason = report.stop_reason or get("llm.finish_reason")
    report.usage = report.usage or _usage(span.attributes)
    report.request = _whole_request(span.attributes, request)
    if not (report.request and report.reply):
        cut = (text for text, whole in ((sent, request), (answered, response)) if whole is None)
        report.fill(_flat(span, report, max(map(len, filter(reports.is_cut_json, cut)), default=None)))
    return report


def _usage(span: Attributes) -> Json | None:
    usage = reports.rebuilt_usage(*map(span.get, _COUNTS))
    if (
        usage
        and "metadata" in span.keys
        and (server_tools := as_object(span.json("metadata")).get("server_tool_use"))
    ):
        usage["server_tool_use"] = server_tools
    return usage


def _whole_request(span: Attributes, request: Any) -> Json | None:
    match request:
        case {"messages": [{"role": _}, *_]}:
            return dict(request)
    if not (dumped := langchain.messages_in(request)):
        return None
    settings = _settings(span)
    return messages.request_of(
        dumped, **{name: settings.get(name) for name in (*_LANGCHAIN_SETTINGS, "tools")}
    )


def _settings(span: Attributes) -> Json:
    tools = messages.tools_of([flat.get("tool.json_schema") for flat in span.items("llm.tools")])
    return given(
        {
            "model": span.get("llm.request.model_name", "llm.model_name"),
            **as_object(span.json("llm.invocation_parameters")),
            "tools": tools,
        }
    )


def _flat(span: Span, known: Report, limit: int | None) -> Report:
    """`limit` is the length at which the sender cut its values, if it did."""
    replies = _marked(span.attributes.items("llm.output_messages"), limit)
    report = Report(reply=_message(replies[0])["content"] if replies else None)
    if messages.is_hidden(report.reply):
        report.reply = None
    if known.request:
        return report
    listed = _marked(span.attributes.items("llm.input_messages"), limit)
    sent = [_message(flat) for flat in listed if flat.get("message.role")]
    if sent and not messages.is_hidden(sent[-1]["content"]):
        report.request = {**_settings(span.attributes), "messages": sent}
    has_marks = any(str(value).endswith(CUT) for flat in [*listed, *replies] for value in flat.values())
    report.is_cut = has_marks or bool(span.dropped_attributes if sent else limit)
    return report


def _marked(flat_messages: list[Json], limit: int | None) -> list[Json]:
    def mark(name: str, value: Any) -> Any:
        is_cut = name.endswith((".content", ".text")) and isinstance(value, str) and len(value) == limit
        return f"{value} {CUT}" if is_cut else value

    return [{name: mark(name, value) for name, value in flat.items()} for flat in flat_messages]


def _message(flat: Json) -> Json:
    role, text = flat.get("message.role"), flat.get("message.content") or ""
    if role == "tool":
        return {"role": role, "tool_call_id": flat.get("message.tool_call_id"), "content": _result(text)}
    blocks = [block for part in items(flat, "message.contents") if (block := _block(part))]
    blocks += [
        openai.tool_use(
            *(call.get(f"tool_call.{name}") for name in ("id", "function.name", "function.arguments"))
        )
        for call in items(flat, "message.tool_calls")
    ]
    if blocks and text:
        blocks.insert(0, {"type": "text", "text": text})
    return {"role": role, "content": blocks or text}


def _result(text: Any) -> Any:
    match parsed(text):
        case [{"type": "text" | "image" | "document"}, *_] as blocks:
            return blocks
    return text


def _block(part: Json) -> Json | None:
    text = part.get("message_content.text")
    match part.get("message_content.type"), part.get("message_content.image.image.url"):
        case "text", _ if text:
            return {"type": "text", "text": text}
        case "reasoning", _ if text:
            return {"type": "thinking", "thinking": text, "signature": part.get("message_content.signature")}
        case "image", str(url):
            return openai.attachment("image", url)
    return None
