"""What the readers of tracers and gateways share: from a logged input and output to a call."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from pydantic import ValidationError

from conversations.formats import openai, providers
from conversations.formats.files.base import Fields, Found, Problem
from conversations.formats.files.exports import langchain
from conversations.formats.files.exports.spool import FAULTS, Part, cause_of
from conversations.formats.files.exports.transcripts import Transcript, as_text
from conversations.formats.files.exports.values import first, parsed
from conversations.formats.otlp import messages as traced
from conversations.formats.providers import openai_chat
from conversations.formats.providers.values import as_object, given, text_block
from conversations.formats.records import REBUILT_FROM, UNKNOWN_USER, CallIn
from ctxkit.errors import Refused

NO_MESSAGES = "Calls whose input is not in the file, or is not a list of messages, have only their charge."
CACHE_HIT = "Calls that the gateway answered from its own cache cost nothing."
NO_USAGE = {"input_tokens": 0, "output_tokens": 0}

_LABELS = ("user_id", "session_id", "app", "agent_name")
_USER = ("user_id", "userId", "langfuse_user_id")
_SESSION = ("session_id", "sessionId", "thread_id", "conversation_id", "langfuse_session_id")
_AGENT = ("lc_agent_name", "agent_name", "agent")
# Metadata that libraries add by themselves, and a call's settings, are no tags.
_NOT_TAGS = (
    *("_", "ls_", "lc_", "langgraph_", "langfuse_", "checkpoint_", "LANGSMITH_", "LANGCHAIN_", "revision_id"),
    *("run_id", "model", "max_", "temperature", "top_", "stream", "stop", "seq:step:", "graph:step:"),
)
_REQUEST_FIELDS = {"messages", "contents", "input"}


@dataclass
class Step:
    """A step of a trace. It may be a model call, and it may say whose the steps below it are."""

    id: Any
    parent_id: Any = None
    labels: Fields = field(default_factory=dict)
    tags: list[Any] = field(default_factory=list)
    call: Fields | None = None
    is_tool: bool = False


def labels_in(metadata: Fields) -> Fields:
    names = {"user_id": _USER, "session_id": _SESSION, "agent_name": _AGENT}
    found = {label: first(metadata, *keys) for label, keys in names.items()}
    return {label: value for label, value in found.items() if isinstance(value, str | int)}


def tags_in(metadata: Fields, words: list[Any]) -> list[Any]:
    pairs = {
        name: value
        for name, value in metadata.items()
        if isinstance(value, str | int | float)
        and not name.startswith(_NOT_TAGS)
        and name not in (*_USER, *_SESSION, *_AGENT)
    }
    return [*(word for word in words if not str(word).startswith(_NOT_TAGS[-2:])), pairs]


def rebuilt_usage(uncached: int | None, output: int | None, read: int | None, written: int | None) -> Fields:
    """Empty where nothing was counted. These programs write 0 for that, and no prompt is empty."""
    if not (uncached or output or read or written):
        return {}
    return {
        "input_tokens": uncached,
        "output_tokens": output,
        "cache_read_input_tokens": read or 0,
        "cache_creation_input_tokens": written or 0,
        REBUILT_FROM: "span",
    }


def bodies(
    sent: Any, answer: Any, *, model: Any, usage: Fields | None, settings: Fields | None = None
) -> Fields:
    """A call's request and response. `usage` is the log's own count, for an answer that has none."""
    chat, sent, answer = Transcript(), parsed(sent), parsed(answer)
    fields: Fields = {"model": model}
    try:
        fields["request"] = _request(sent, {"model": model, **(settings or {})}, chat)
    except FAULTS as error:
        chat.warnings.append(f"A call was stored without its messages: {cause_of(error)}")
    if _is_whole(answer):
        fields["response"] = answer
    elif (reply := _reply(answer, chat)).get("usage") or usage:
        fields["response"] = {"type": "message", **reply, "usage": reply.get("usage") or usage}
    return {**fields, "warnings": chat.warnings}


def as_embedding(call: Fields) -> Fields:
    usage = providers.usage_in(call.get("response")) or as_object(call.get("response")).get("usage")
    response = usage and {"type": "message", "usage": {**usage, "output_tokens": 0}}
    return {**call, "request": None, "response": response, "is_embedding": True}


def from_cache(call: Fields) -> Fields:
    """The reply is a copy of an earlier one, with that one's id and usage."""
    response = as_object(
        providers.read_call({"response": call.get("response"), "warnings": []}).get("response")
    )
    free = {**response, "type": "message", "id": None, "usage": NO_USAGE}
    return {**call, "response": free, "warnings": [*call["warnings"], CACHE_HIT]}


def checked(call: Fields) -> Fields:
    """Messages that cannot be read must not cost the call its charge."""
    if not (call.get("response") or call.get("error")):
        raise Refused("The model call has no token counts, so its cost is unknown.")
    warnings = list(call.get("warnings", ()))
    if not call.get("request") and not (call.get("is_embedding") or call.get("error") or warnings):
        warnings.append(NO_MESSAGES)
    if call.get("response"):  # So that a report that lacks the response's id is still known as a repeat.
        call = {"alias": call.get("key"), **call}
    call = {**call, "user_id": call.get("user_id") or UNKNOWN_USER}
    try:
        CallIn.model_validate({**call, "model": "any"})  # The import's options may name it.
    except (ValidationError, Refused) as error:
        call = {**call, "request": None}
        CallIn.model_validate({**call, "model": "any"})
        warnings.append(f"A call was stored without its messages: {cause_of(error)}")
    return {**call, "warnings": warnings}


def assemble(parts: list[Part]) -> Iterator[Found | Problem]:
    """A trace's calls. The innermost model step is the call, since those around it repeat its counts."""
    by_id = {part.value.id: part for part in parts}
    above = {key: ancestors(part.value, by_id) for key, part in by_id.items() if part.value.call}
    counted = {key for key in above if by_id[key].value.call.get("response")}
    # A call that a tool makes is its own, and the counts of a call above that tool do not repeat it.
    around = {key: list(takewhile(lambda step: not step.is_tool, steps)) for key, steps in above.items()}
    wrappers = {step.id for key in counted for step in around[key]}
    wrappers |= {step.id for key in counted for step in above[key] if step.is_tool or step.id not in counted}
    calls = counted - wrappers
    for key in sorted(above.keys() - wrappers, key=lambda key: (by_id[key].start or 0, str(key))):
        part, steps = by_id[key], [by_id[key].value, *above[key]]
        if not part.value.call.get("error") and any(step.id in calls for step in around[key]):
            continue  # It has no counts, and the step around it has them.
        labels = {
            name: next(filter(None, (step.labels.get(name) for step in steps)), None) for name in _LABELS
        }
        tags = [tag for step in reversed(steps) for tag in step.tags]
        try:
            yield part.found(checked({**part.value.call, **labels, "tags": tags}))
        except FAULTS as error:
            yield part.problem(f"{str(key)[:60]!r}: {cause_of(error)}")


def ancestors(step: Step, by_id: dict[Any, Part]) -> list[Step]:
    """A step with no id stands for the trace itself."""
    found: dict[Any, Step] = {}
    while step.parent_id in by_id and step.parent_id not in found:
        step = by_id[step.parent_id].value
        found[step.id] = step
    return list((found | ({None: by_id[None].value} if None in by_id else {})).values())


def _request(sent: Any, settings: Fields, chat: Transcript) -> Fields | None:
    match sent:
        case [list(messages)] | {"messages": [list(messages)]}:  # LangChain logs a batch of one.
            sent = {"messages": messages}
        case [dict(), *_]:
            sent = {"messages": sent}
        case {"prompt": str(text)} | {"prompts": [str(text)]} | str(text) if text:
            if text.lstrip().startswith(('{"', "[{")):
                raise Refused("Its input is JSON that has been cut short.")
            sent = {"messages": [{"role": "user", "content": text}]}
    if not isinstance(sent, dict) or not any(map(sent.get, _REQUEST_FIELDS)):
        return None
    request = {**given(settings), **given(sent)}
    if isinstance(request.get("messages"), list):
        # Langfuse lists the tools' definitions as further messages.
        definitions = [each["content"] for each in request["messages"] if _is_tool_definition(each)]
        said = [_message(each, chat) for each in request["messages"] if not _is_tool_definition(each)]
        said = traced.convert(said) if any(map(_is_traced, said)) else said
        request |= {"messages": said} | ({"tools": definitions} if definitions else {})
    return request


def _is_traced(message: Any) -> bool:
    """Whether it came by OpenTelemetry, in its conventions' form or the Vercel AI SDK's."""
    match message:
        case {"role": _, "parts": list()}:
            return True
        case {"content": list(parts)}:
            return any(as_object(part).get("type") in ("tool-call", "tool-result") for part in parts)
    return False


def _is_tool_definition(message: Any) -> bool:
    match message:
        case {"role": "tool", "content": {"function": _} | {"input_schema": _} | {"name": _, "type": _}}:
            return "tool_call_id" not in message
    return False


def _message(message: Any, chat: Transcript) -> Any:
    if langchain.is_message(message):
        converted = langchain.convert(message, chat)
        return {name: converted[name] for name in ("role", "content", "tool_call_id") if name in converted}
    if isinstance(message, dict) and message.get("tool_calls"):
        return {
            "role": message.get("role"),
            "content": langchain.with_tool_calls(message.get("content"), message),
        }
    return message


def _is_whole(answer: Any) -> bool:
    """Whether this is a provider's own response, with its usage."""
    match answer:
        case {"type": "message", "usage": {"input_tokens": int()}}:
            return True
    usage = providers.usage_in(answer)
    return bool(usage and any(usage.get(name) for name in (*NO_USAGE, "cache_read_input_tokens")))


def _without_usage(answer: Fields) -> Fields:
    """Tracers take the usage out of a response, and the providers' readers insist on one."""
    counts = {"usage": {"prompt_tokens": 0, **NO_USAGE}, "usageMetadata": {"promptTokenCount": 0}}
    response = providers.read_call({"response": answer | counts})["response"] or {}
    return {**response, "usage": langchain.usage_of(as_object(answer.get("usage_metadata")))}


def _reply(answer: Any, chat: Transcript) -> Fields:
    """What an answer that is no provider's whole response says, in Anthropic's form."""
    match answer:
        case _ if _is_traced(answer):
            return {"content": traced.reply_of(answer)}
        case {"generations": [[dict(generation), *_], *_] | [dict(generation), *_]}:
            return _reply(generation.get("message") or generation.get("text"), chat)
        case {"choices": list()} | {"object": "response"} | {"candidates": list()}:
            return _without_usage(answer)
        case {"output": inner} | {"messages": [*_, inner]} | [*_, {"role": _} as inner] if (
            "content" not in answer
        ):
            return _reply(inner, chat)
        case [{"type": str()}, *_]:
            return {"content": answer}
        case {"content": _} | {"tool_calls": _} | {"lc": _}:
            return _reply_in(answer, chat)
    return {"content": [text_block(as_text(answer))] if answer else []}


def _reply_in(message: Fields, chat: Transcript) -> Fields:
    if langchain.is_message(message):
        said = langchain.convert(message, chat)
        known = {**said, "id": said.get("charge_key")}
    else:
        said, known = _message({"content": None, **message, "role": "assistant"}, chat), message
    content = openai.convert_messages([said])[0]["content"]
    reply = {name: known.get(name) for name in ("id", "model", "stop_reason", "stop_details")}
    return {
        **reply,
        "stop_reason": openai_chat.STOP_REASONS.get(str(reply["stop_reason"]), reply["stop_reason"]),
        "usage": known.get("usage") or langchain.usage_of(as_object(known.get("usage_metadata"))),
        "content": content
        if isinstance(content, list)
        else [text_block(as_text(content))]
        if content
        else [],
    }
