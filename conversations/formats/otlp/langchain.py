"""LangChain's own dumps of a model's input and output, which OpenInference and LangSmith pass on."""

from typing import Any

from conversations.formats import providers
from conversations.formats.otlp import messages
from conversations.formats.otlp.reports import Report
from conversations.formats.otlp.spans import Json
from conversations.formats.providers.values import as_object
from conversations.formats.records import REBUILT_FROM

_ROLES = {"human": "user", "ai": "assistant"}


def messages_in(inputs: Any) -> list[Json] | None:
    match inputs:
        case {"messages": [list(dumped), *_]}:
            return [_message(each) for each in dumped]
    return None


def read_result(result: Any) -> Report | None:
    """From an `LLMResult`."""
    match result:
        case {"generations": [[{"message": dumped}, *_], *_] | [{"message": dumped}, *_]}:
            message = _message(dumped)
        case _:
            return None
    response = as_object(result.get("llm_output")) | as_object(message.get("response_metadata"))
    own_id = str(message.get("id") or "")
    return Report(
        response_id=response.get("id")
        or (own_id if own_id.startswith(("msg_", "resp_", "chatcmpl-")) else None),
        model=response.get("model_name") or response.get("model"),
        usage=_usage(as_object(response.get("usage")), as_object(message.get("usage_metadata"))),
        stop_reason=response.get("stop_reason") or response.get("finish_reason"),
        refusal_category=as_object(response.get("stop_details")).get("category"),
        reply=messages.reply_of(message),
        is_detached=True,
    )


def _usage(anthropics: Json, own: Json) -> Json | None:
    """A stream leaves only LangChain's own counts."""
    if "cache_read_input_tokens" in anthropics and own.get("output_tokens") in (
        None,
        anthropics.get("output_tokens"),
    ):
        return anthropics
    return {**providers.convert_usage(own), REBUILT_FROM: "span"} if own else None


def _message(dumped: Any) -> Json:
    dumped = as_object(dumped)
    fields = as_object(dumped.get("kwargs") or dumped.get("data")) or dumped
    path = dumped.get("id")
    named = path[-1] if path and isinstance(path, list) else fields.get("type")
    kind = str(named).lower().removesuffix("chunk").removesuffix("message")
    return {**fields, "role": fields.get("role") or _ROLES.get(kind, kind)}
