"""Langfuse's traces, observations and scores. Its API writes camelCase, and blob storage snake_case."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from conversations.formats import langfuse_scores
from conversations.formats.files.base import Fields, Found, Problem
from conversations.formats.files.cells import read_count
from conversations.formats.files.exports import calls, scores
from conversations.formats.files.exports.spool import Part
from conversations.formats.files.exports.transcripts import as_text
from conversations.formats.files.exports.values import (
    first,
    in_snake_case,
    list_of,
    milliseconds,
    object_in,
    parsed,
    time_of,
)
from conversations.formats.otlp.conventions.langfuse import usage_of
from conversations.formats.providers.values import as_object
from ctxkit import inputs
from ctxkit.errors import Refused

NAME = "Langfuse"

_NO_TRACE = "Observations whose trace is not in the file may lack their session. Zip both exports together."
_NO_CALLS = "Traces with no generation in the file have no cost. To add it, zip them with the observations."
_ONLY_IN_TRACES = ("bookmarked", "observations", "html_path", "release", "project_id", "environment")
_PRICED = (
    "input",
    "output",
    "total",
    "cache_read_input",
    "cache_creation",
    "prompt_tokens",
    "completion_tokens",
)


@dataclass
class _Trace(calls.Step):
    turn: Fields | None = None


def matches(record: Fields) -> bool:
    if "messages" in record or "role" in record:
        return False
    if isinstance(record.get("trace"), dict):
        return "observations" in record or "observations" in record["trace"]
    keys = in_snake_case(record).keys()
    is_trace = {"id", "timestamp"} <= keys and not keys.isdisjoint(_ONLY_IN_TRACES)
    return is_trace or {"id", "trace_id", "type", "start_time"} <= keys or _is_score(record)


def read(record: Fields) -> Iterator[Fields | Part]:
    fields = in_snake_case({**as_object(record.get("trace")), **record})
    if _is_score(record):
        yield _score(record)
    elif "trace_id" in fields and "start_time" in fields:
        yield _observation(fields)
    else:
        start = time_of(fields.get("timestamp"))
        turn = {"input": _decoded(fields.get("input")), "output": _decoded(fields.get("output")), "at": start}
        trace = _Trace(None, None, *_labels(fields), turn=turn)
        yield Part(_assemble, str(fields["id"]), trace, start)
        for each in list_of(fields.get("observations")):
            if isinstance(each, dict):  # A list of traces has only the ids.
                yield _observation({"trace_id": fields["id"], **in_snake_case(each)})
        for each in list_of(fields.get("scores")):
            if isinstance(each, dict):
                yield _score({"traceId": fields["id"], **each})


def _decoded(value: Any) -> Any:
    """The download of a trace writes plain text as JSON too, in quotes and with escapes."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(Refused):
            value = inputs.loads(value)
    return parsed(value)


def _is_score(record: Fields) -> bool:
    return {"value", "source", "name"} <= record.keys() and ("data_type" in record or "dataType" in record)


def _score(record: Fields) -> Part:
    subject = langfuse_scores.subject_of(record)
    score = langfuse_scores.read(record, created_at=time_of(record.get("timestamp")))
    start = None if subject.trace else scores.LAST
    return Part(_assemble, subject.trace or subject.key, scores.Scored(subject.observation, score), start)


def _labels(fields: Fields) -> tuple[Fields, list[Any]]:
    metadata = as_object(parsed(fields.get("metadata")))
    own = {name: fields[name] for name in ("user_id", "session_id") if fields.get(name)}
    resource = as_object(parsed(metadata.get("resourceAttributes")))
    service = str(resource.get("service.name") or "")
    own["app"] = None if service.startswith("unknown_service") else service
    if fields.get("type") == "AGENT":
        own["agent_name"] = fields.get("name")
    nested = {name: parsed(value) for name, value in metadata.items()}
    tags = calls.tags_in(nested, list_of(first(fields, "tags", "trace_tags")))
    if fields.get("environment") not in (None, "", "default"):
        tags.append({"environment": fields["environment"]})
    return calls.labels_in(metadata) | own, tags


def _observation(fields: Fields) -> Part:
    start, kind = time_of(fields["start_time"]), str(fields.get("type")).strip().upper()
    step = calls.Step(
        fields["id"], fields.get("parent_observation_id"), *_labels(fields), is_tool=kind == "TOOL"
    )
    warnings: list[str] = []
    usage, model = _usage(fields, warnings), first(fields, "model", "provided_model_name")
    if kind in ("GENERATION", "EMBEDDING") or (usage and model):
        call = calls.bodies(
            _decoded(fields.get("input")), _decoded(fields.get("output")), model=model, usage=usage
        )
        attributes = as_object(parsed(as_object(parsed(fields.get("metadata"))).get("attributes")))
        if (response := call.get("response")) and not response.get("id"):
            response["id"] = first(attributes, "gen_ai.response.id", "ai.response.id")
        has_failed = fields.get("level") == "ERROR"
        step.call = (calls.as_embedding(call) if kind == "EMBEDDING" or "embed" in str(model) else call) | {
            "key": f"span:{fields['trace_id']}:{fields['id']}",  # As when its span is sent to /v1/traces.
            "error": (fields.get("status_message") or "The call failed.") if has_failed else None,
            "created_at": start,
            "latency_ms": milliseconds(start, time_of(fields.get("end_time"))),
            "first_token_ms": milliseconds(start, time_of(fields.get("completion_start_time"))),
            "warnings": call["warnings"] + warnings,
        }
    return Part(_assemble, str(fields["trace_id"]), step, start)


def _assemble(parts: list[Part]) -> Iterator[Found | Problem]:
    return scores.after_calls(parts, _calls)


def _calls(parts: list[Part]) -> Iterator[Found | Problem]:
    trace = next((part for part in parts if isinstance(part.value, _Trace)), None)
    if any(part.value.call for part in parts):
        has_messages, model = False, None
        for item in calls.assemble(parts):
            if isinstance(item, Found):
                has_messages |= bool(item.fields.get("request"))
                model = model if item.fields.get("is_embedding") else item.fields["model"]
                if not (trace or item.fields["session_id"]):
                    item.fields["warnings"].append(_NO_TRACE)
            yield item
        if trace and not has_messages:  # A trace's download may leave out its observations' input and output.
            yield from _turn(trace, model)
    elif trace and (turn := list(_turn(trace))):
        yield from turn
        yield trace.found({"warnings": [_NO_CALLS]})
    elif trace:
        yield trace.problem(
            f"Trace {trace.group[:60]!r} has no generation, and no text as its input or output."
        )
    else:
        yield parts[0].found({"warnings": ["Traces with no generation were left out."]})


def _turn(part: Part, model: Any = None) -> Iterator[Found]:
    """A trace's own question and answer, which are gathered with the rest of their session."""
    trace = part.value
    asked, answered = (_said(trace.turn[side]) for side in ("input", "output"))
    labels = {**trace.labels, "session_id": trace.labels.get("session_id") or part.group}
    question = {"role": "user", "content": asked}
    for message in (question, {"role": "assistant", "content": answered, "model": model}):
        if message["content"]:
            yield part.found({**labels, **message, "created_at": trace.turn["at"]})


def _said(value: Any) -> Any:
    match value:
        case str():
            return value
        case {"content": str() | [{"type": str()}, *_] as content}:
            return content
        case {"messages": [*_, last]} | {"args": [last]} | [*_, last]:
            return _said(last)
        case dict() if len(value) == 1:
            return _said(*value.values())
    return as_text(value) if value else None


def _usage(fields: Fields, warnings: list[str]) -> Fields | None:
    details = object_in(fields, "usage_details") or object_in(fields, "provided_usage_details")
    if not details:  # Before version 3, there were only these two counts.
        older = object_in(fields, "usage")
        details = {
            "input": first(older, "input") or first(fields, "prompt_tokens", "input_usage"),
            "output": first(older, "output") or first(fields, "completion_tokens", "output_usage"),
        }
    counts = {
        name: value if isinstance(value, dict) else read_count(name, value) for name, value in details.items()
    }
    if not any(counts.values()):
        return None
    unknown = (name for name, count in counts.items() if count and not name.startswith(_PRICED))
    warnings += [f"The usage type {name[:40]!r} is not known, and was not priced." for name in unknown]
    return usage_of(counts)
