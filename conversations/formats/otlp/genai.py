"""Spans in OpenTelemetry's GenAI conventions: the anthropic SDK's own, and OpenLLMetry's."""

from collections.abc import Iterator
from typing import Any

from conversations.formats import openai
from conversations.formats.otlp.spans import Attributes, Json, Report, embedding_report, rebuilt_usage
from conversations.formats.records import REBUILT_FROM

# An agent's span, by contrast, adds up the usage of the calls under it.
_MODEL_CALLS = ("chat", "text_completion", "completion", "generate_content")
_SERVER_CALLS = {"srvtoolu": "server_tool_use", "mcptoolu": "mcp_tool_use"}  # By how their ids begin.


def read(span: Attributes) -> Report | None:
    operation = span.get("gen_ai.operation.name", "llm.request.type")
    model = span.get("gen_ai.response.model", "gen_ai.request.model")
    if operation in ("embeddings", "embedding"):
        names = ("input_tokens", "prompt_tokens", "total_tokens")
        return embedding_report(model, span.get(*(f"gen_ai.usage.{name}" for name in names)))
    if operation not in _MODEL_CALLS:
        return None
    reasons = span.get("gen_ai.response.finish_reasons")
    replies = _messages(span.json("gen_ai.output.messages"))
    return Report(
        response_id=span.get("gen_ai.response.id"),
        model=model,
        requested_model=span.get("gen_ai.request.model"),
        refusal_category=span.get("anthropic.message.stop_details.category"),
        usage=_usage(span),
        stop_reason=span.get("anthropic.message.stop_reason")
        or (reasons[0] if reasons and isinstance(reasons, list) else reasons),
        request=_request(span),
        reply=replies[0].get("content") if replies else None,
    )


def _usage(span: Attributes) -> Json | None:
    usage = rebuilt_usage(
        span.get("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
        span.get("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
        span.get("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
        span.get(
            "gen_ai.usage.cache_write.input_tokens",
            "gen_ai.usage.cache_creation.input_tokens",
            "gen_ai.usage.cache_creation_input_tokens",
        ),
    )
    if usage is None:
        return None
    if span.get("anthropic.message.stop_reason"):
        usage[REBUILT_FROM] = "sdk_span"
    if tier := span.get("anthropic.response.service_tier", "openai.response.service_tier"):
        usage["service_tier"] = tier
    lifetimes = ("ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens")
    if split := _counts(span, "anthropic.usage.cache_creation", lifetimes):
        usage["cache_creation"] = split
    if compaction := _counts(span, "anthropic.usage.compaction", ("input_tokens", "output_tokens")):
        usage["iterations"] = [{"type": "compaction", **compaction}]
    return usage


def _counts(span: Attributes, prefix: str, names: tuple[str, ...]) -> Json:
    return {name: count for name in names if (count := span.get(f"{prefix}.{name}"))}


def _request(span: Attributes) -> Json | None:
    if not (messages := _messages(span.json("gen_ai.input.messages"))):
        return None
    system = span.json("gen_ai.system_instructions")
    return {
        "model": span.get("gen_ai.request.model"),
        "max_tokens": span.get("gen_ai.request.max_tokens"),
        "system": _content(system) if isinstance(system, list) else span.get("gen_ai.system_instructions"),
        "tools": span.json("gen_ai.tool.definitions"),
        "messages": messages,
    }


def _messages(messages: Any) -> list[Json]:
    if not isinstance(messages, list):
        return []
    return [_message(message) for message in messages if isinstance(message, dict)]


def _message(message: Json) -> Json:
    if not isinstance(parts := message.get("parts"), list):
        return message  # In OpenAI's form, or in Anthropic's.
    role = message.get("role")
    return {"role": "user" if role == "tool" else role, "content": _content(parts)}


def _content(parts: list[Any]) -> Any:
    match list(_blocks(parts)):
        case [{"type": "text", "text": str(text)}]:
            return text
        case blocks:
            return blocks


def _blocks(parts: list[Any]) -> Iterator[Any]:
    result_kinds = {}  # A server tool's result is named after the tool.
    for part in parts:
        match part:
            case {"type": "tool_call"}:
                call = openai.tool_use(part.get("id"), part.get("name"), part.get("arguments"))
                if kind := _SERVER_CALLS.get(str(call["id"]).partition("_")[0]):
                    tool = "mcp" if kind == "mcp_tool_use" else call["name"]
                    call["type"], result_kinds[str(call["id"])] = kind, f"{tool}_tool_result"
                yield call
            case {"type": "tool_call_response"}:
                kind = result_kinds.get(str(part.get("id")), "tool_result")
                yield {"type": kind, "tool_use_id": part.get("id"), "content": part.get("response") or ""}
            case {"type": "anthropic_redacted_thinking"}:
                pass
            case _:
                yield _block(part)


def _block(part: Any) -> Any:
    match part:
        case {"type": "text", "content": text}:
            return {"type": "text", "text": text}
        case {"type": "reasoning", "content": text}:
            return {"type": "thinking", "thinking": text}
        case {"type": "blob", "mime_type": str(media), "content": str(data)}:
            kind = "image" if media.startswith("image/") else "document"
            return openai.attachment(kind, f"data:{media};base64,{data}")
        case {"type": "uri", "uri": str(url)}:
            return openai.attachment("image" if part.get("modality") == "image" else "document", url)
        case {"type": str(kind)} if kind.startswith("anthropic_"):  # The SDK keeps only such a block's type.
            return {"type": "text", "text": f"[{kind.removeprefix('anthropic_')}, not traced]"}
    return part
