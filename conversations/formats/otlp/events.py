"""Messages in a span's events, or in log records: all in one, or an event for each."""

from collections.abc import Sequence
from typing import Any

from conversations.formats.otlp import messages, reports
from conversations.formats.otlp.reports import Report
from conversations.formats.otlp.spans import Event, Json, parsed
from conversations.formats.providers.values import as_object

DETAILS = "gen_ai.client.inference.operation.details"

_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "developer", "user", "assistant", "tool")}
_PROMPT, _REPLIES = "gen_ai.content.prompt", ("gen_ai.choice", "gen_ai.content.completion")
NAMES = frozenset({DETAILS, _PROMPT, *_ROLES, *_REPLIES})


def read(events: Sequence[Event]) -> Report:
    details: Json = {}
    sent: list[Any] = []
    replies: list[Json] = []
    for event in events:
        if event.name == DETAILS:
            details |= event.fields
        elif event.name in _REPLIES:
            replies.append(event.fields)
        elif event.name == _PROMPT and "role" not in event.fields:
            prompt = _content(event.fields.get("gen_ai.prompt"))
            sent += prompt if isinstance(prompt, list) else [{"role": "user", "content": prompt or ""}]
        elif event.name in NAMES:
            role = _ROLES.get(event.name) or event.fields["role"]
            sent.append({**event.fields, "role": role, "content": _content(event.fields.get("content"))})
    # With content turned off, a message's event still comes, and has only its role.
    has_content = any(as_object(each).get("content") for each in sent)
    report = Report(request=messages.request_of(sent) if has_content else None)
    if replies:
        report.reply, report.stop_reason = _reply(replies[0]), replies[0].get("finish_reason")
    return whole(*(details.get(f"gen_ai.{name}") for name in WHOLE)).fill(report)


WHOLE = ("input.messages", "output.messages", "system_instructions", "tool.definitions")


def whole(sent: Any, answered: Any, system: Any, tools: Any) -> Report:
    """From the four values of `WHOLE`, whether a span or an event holds them."""
    listed, replies, instructions = parsed(sent), parsed(answered), parsed(system)
    is_cut = any(
        found is None and reports.is_cut_json(value)
        for value, found in ((sent, listed), (answered, replies), (system, instructions))
    )
    if isinstance(instructions, list):
        system = messages.content_of([_instruction(each) for each in instructions])
    elif reports.is_cut_json(system):
        system = None
    return Report(
        request=messages.request_of(listed, system=system or None, tools=messages.tools_of(parsed(tools))),
        reply=messages.reply_of(replies[0]) if replies and isinstance(replies, list) else None,
        is_cut=is_cut,
    )


def has_reply(events: Sequence[Event]) -> bool:
    """The reply's event is the last, so a call's messages are then all there."""
    return any(event.name in _REPLIES or "gen_ai.output.messages" in event.fields for event in events)


def _instruction(part: Any) -> Any:
    """LiteLLM wraps the system prompt in a message."""
    return (
        (as_object(part).get("parts") or [part])[0]
        if isinstance(as_object(part).get("parts"), list)
        else part
    )


def _reply(fields: Json) -> Any:
    message = _content(fields.get("message", fields.get("gen_ai.completion")))
    if isinstance(message, list) and "role" in as_object(message[0]):
        message = message[0]
    if not isinstance(message, dict):
        message = {"content": message}
    return messages.reply_of({"tool_calls": fields.get("tool_calls"), **message})


def _content(value: Any) -> Any:
    """Events hold no nested values, so Strands and others write a message's blocks as JSON."""
    match parsed(value):
        case [dict(), *_] | {"role": _} as nested if _is_message(nested):
            return nested
    return value


def _is_message(value: Any) -> bool:
    """A tool's result may be JSON too, and stays the text that it is."""
    kinds = {"type", "role", "text", "toolUse", "toolResult", "image", "document", "reasoningContent"}
    return isinstance(value, dict) or not kinds.isdisjoint(value[0])
