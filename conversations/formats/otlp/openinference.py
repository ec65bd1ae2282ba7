"""Spans in OpenInference's conventions. The whole request and response come before their flat copies."""

from typing import Any

from conversations.formats import openai, providers
from conversations.formats.otlp.spans import (
    Attributes,
    Json,
    Report,
    embedding_report,
    items,
    parsed,
    rebuilt_usage,
)

REDACTED = "__REDACTED__"


def read(span: Attributes) -> Report | None:
    kind = span.get("openinference.span.kind")
    if kind == "EMBEDDING":
        model = span.get("embedding.model_name", "llm.model_name")
        return embedding_report(model, span.get("llm.token_count.prompt", "llm.token_count.total"))
    if kind != "LLM":
        return None
    response = _object(span.json("output.value"))
    is_message = response.get("role") == "assistant" and "content" in response
    usage = _object(response.get("usage")) if is_message else providers.usage_in(response)
    return Report(
        response_id=response.get("id") or span.get("gen_ai.response.id"),
        model=span.get("llm.model_name", "llm.request.model_name") or response.get("model"),
        requested_model=span.get("llm.request.model_name"),
        refusal_category=_object(response.get("stop_details")).get("category"),
        usage=usage or _usage(span),
        stop_reason=response.get("stop_reason") or span.get("llm.finish_reason"),
        request=_whole_request(span) or _flat_request(span),
        reply=_without_nulls(response["content"]) if is_message else _flat_reply(span),
    )


def _usage(span: Attributes) -> Json | None:
    names = ("prompt", "completion", "prompt_details.cache_read", "prompt_details.cache_write")
    usage = rebuilt_usage(*(span.get(f"llm.token_count.{name}") for name in names))
    if usage and (server_tools := _object(span.json("metadata")).get("server_tool_use")):
        usage["server_tool_use"] = server_tools
    return usage


def _whole_request(span: Attributes) -> Json | None:
    match span.json("input.value"):
        case {"messages": [{"role": _}, *_]} as request:
            return dict(request)
    return None


def _flat_request(span: Attributes) -> Json | None:
    messages = [_message(flat) for flat in span.items("llm.input_messages")]
    if not messages or messages[-1]["content"] in (REDACTED, [{"type": "text", "text": REDACTED}]):
        return None
    return {
        "model": span.get("llm.request.model_name", "llm.model_name"),
        **_object(span.json("llm.invocation_parameters")),
        "tools": [parsed(flat.get("tool.json_schema")) for flat in span.items("llm.tools")],
        "messages": messages,
    }


def _flat_reply(span: Attributes) -> Any:
    replies = span.items("llm.output_messages")
    return _message(replies[0])["content"] if replies else None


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


def _without_nulls(content: Any) -> Any:
    """The instrumentor dumps the SDK's objects, with a null for each field that the API left out."""
    if not isinstance(content, list):
        return content
    return [{name: value for name, value in _object(block).items() if value is not None} for block in content]


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
