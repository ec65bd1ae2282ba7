"""Langfuse's traces and observations. Its API and tables write camelCase, and blob storage snake_case."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from conversations.formats.files.base import Fields, Found, Problem
from conversations.formats.files.cells import read_count
from conversations.formats.files.exports import calls
from conversations.formats.files.exports.spool import Part
from conversations.formats.files.exports.transcripts import as_text
from conversations.formats.files.exports.values import (
    count_in,
    first,
    in_snake_case,
    list_of,
    milliseconds,
    object_in,
    parsed,
    time_of,
)
from conversations.formats.providers.values import as_object

NAME = "Langfuse"

_NO_TRACE = "Observations whose trace is not in the file may lack their session. Zip both exports together."
_NO_CALLS = "Traces with no generation in the file have no cost. To add it, zip them with the observations."
_CACHE_READ = ("cache_read", "cache_read_input_tokens", "cached_tokens", "cache_read_tokens", "cached")
_CACHE_WRITE = (
    "cache_creation",
    "cache_creation_input_tokens",
    "cache_write_tokens",
    "cache_creation_tokens",
)
_ONLY_IN_TRACES = ("bookmarked", "observations", "html_path", "release", "project_id", "environment")
_LIFETIMES = ("ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens")


@dataclass
class _Trace(calls.Step):
    turn: Fields | None = None


def matches(record: Fields) -> bool:
    if "messages" in record or "role" in record:
        return False
    if isinstance(record.get("trace"), dict):
        return "observations" in record
    keys = in_snake_case(record).keys()
    is_trace = {"id", "timestamp"} <= keys and not keys.isdisjoint(_ONLY_IN_TRACES)
    return is_trace or {"id", "trace_id", "type", "start_time"} <= keys or _is_score(record)


def read(record: Fields) -> Iterator[Fields | Part]:
    fields = in_snake_case({**as_object(record.get("trace")), **record})
    if _is_score(record):
        yield {"warnings": ["Langfuse's scores were left out."]}
    elif "trace_id" in fields and "start_time" in fields:
        yield _observation(fields)
    else:
        start = time_of(fields.get("timestamp"))
        turn = {"input": parsed(fields.get("input")), "output": parsed(fields.get("output")), "at": start}
        trace = _Trace(None, None, *_labels(fields), turn=turn)
        yield Part(_assemble, str(fields["id"]), trace, start)
        for each in list_of(fields.get("observations")):
            if isinstance(each, dict):  # A list of traces has only the ids.
                yield _observation({"trace_id": fields["id"], **in_snake_case(each)})


def _is_score(record: Fields) -> bool:
    return {"value", "source", "name"} <= record.keys() and ("data_type" in record or "dataType" in record)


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
    step = calls.Step(fields["id"], fields.get("parent_observation_id"), *_labels(fields))
    warnings: list[str] = []
    usage, model = _usage(fields, warnings), first(fields, "model", "provided_model_name")
    if kind in ("GENERATION", "EMBEDDING") or (usage and model):
        call = calls.bodies(fields.get("input"), fields.get("output"), model=model, usage=usage)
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
    trace = next((part for part in parts if isinstance(part.value, _Trace)), None)
    if any(part.value.call for part in parts):
        for item in calls.assemble(parts):
            if isinstance(item, Found) and not (trace or item.fields["session_id"]):
                item.fields["warnings"].append(_NO_TRACE)
            yield item
    elif trace:
        yield from _turn(trace)
    else:
        yield parts[0].found({"warnings": ["Traces with no generation were left out."]})


def _turn(part: Part) -> Iterator[Found | Problem]:
    """A trace alone is a question and its answer, which are gathered with the rest of their session."""
    trace = part.value
    asked, answered = (_said(trace.turn[side]) for side in ("input", "output"))
    if not (asked or answered):
        yield part.problem(
            f"Trace {part.group[:60]!r} has no generation, and no text as its input or output."
        )
        return
    labels = {**trace.labels, "session_id": trace.labels.get("session_id") or part.group}
    for role, content in (("user", asked), ("assistant", answered)):
        if content:
            yield part.found({**labels, "role": role, "content": content, "created_at": trace.turn["at"]})
    yield part.found({"warnings": [_NO_CALLS]})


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


def _usage(fields: Fields, warnings: list[str]) -> Fields:
    """Each count leaves out the others: `input` has no cached tokens, `output` no reasoning."""
    details = object_in(fields, "usage_details") or object_in(fields, "provided_usage_details")
    counts = {name: read_count(name, value) or 0 for name, value in details.items()}
    if not counts:
        older = object_in(fields, "usage") or fields
        asked = count_in(older, *(["input"] if older is not fields else ["prompt_tokens", "input_usage"]))
        answered = count_in(
            older, *(["output"] if older is not fields else ["completion_tokens", "output_usage"])
        )
        return calls.rebuilt_usage(asked, answered, 0, 0)
    asked, answered = (_take(counts, (side, f"{side}_tokens")) for side in ("input", "output"))
    is_from_langchain = "input_cache_read" in counts or "input_cache_creation" in counts
    lacking = [side for side in ("input", "output") if first(details, side, f"{side}_tokens") is None]
    total, read, written = (
        _take(counts, ("total", "total_tokens")),
        _take(counts, _CACHE_READ),
        _take(counts, _CACHE_WRITE),
    )
    split = {name: _take(counts, (name, f"cache_creation_{name}")) for name in _LIFETIMES}
    written = max(written, sum(split.values()))
    for name, count in counts.items():
        if name.startswith("input_") and "priority" not in name:
            asked += count
        elif name.startswith("output_") and "priority" not in name:
            answered += count
        elif count:
            warnings.append(f"The usage type {name[:40]!r} is not known, and was not priced.")
    if is_from_langchain and total >= answered + read + written:
        # Versions of the LangChain handler have left cached tokens inside `input`, or taken them off twice.
        asked = total - answered - read - written
    usage = calls.rebuilt_usage(asked, answered, read, written)
    usage |= {f"{side}_tokens": None for side in lacking if usage and len(lacking) == 1}
    return usage | {"cache_creation": split} if any(split.values()) else usage


def _take(counts: dict[str, int], names: tuple[str, ...]) -> int:
    """One count may be there under several names, with or without `input_` before it."""
    prefixes = ("",) if names[0] in ("input", "output", "total") else ("", "input_")
    return max(counts.pop(prefix + name, 0) for name in names for prefix in prefixes)
