"""LangSmith's runs and feedback. Its `session_id` is the project, so a thread is named in the metadata."""

from collections.abc import Iterator

from conversations.formats.feedback import SESSION_KEY, number_in, traced_score
from conversations.formats.files.base import Fields, Found, Problem
from conversations.formats.files.exports import calls, langchain, scores
from conversations.formats.files.exports.spool import Part
from conversations.formats.files.exports.values import (
    count_in,
    first,
    list_of,
    milliseconds,
    object_in,
    parsed,
    time_of,
)
from conversations.formats.providers.values import as_object
from ctxkit.errors import Refused

NAME = "LangSmith"

_RUN_KEY = "span:langsmith:"
_RUN_TYPES = ("llm", "embedding", "chain", "tool", "retriever", "prompt", "parser")
_SETTINGS = ("tools", "tool_choice", "max_tokens", "temperature", "thinking", "system")


def matches(record: Fields) -> bool:
    return ("run_type" in record and "id" in record) or _is_feedback(record)


def read(record: Fields) -> Iterator[Part]:
    if not _is_feedback(record):
        yield from _run(record)
        return
    run, thread = record["run_id"], record.get("feedback_thread_id")
    key = f"{SESSION_KEY}{thread}" if thread and not run else f"{_RUN_KEY}{run or ''}"
    at = time_of(first(record, "modified_at", "created_at"))
    said = number_in(record.get("score")), record.get("value"), record.get("comment")
    score = traced_score(record["key"], *said, span_key=key, created_at=at)
    trace = first(record, "trace_id", "run_id")
    yield Part(_assemble, str(trace or key), scores.Scored(run, score), None if trace else scores.LAST)


def _is_feedback(record: Fields) -> bool:
    return {"id", "run_id", "key"} <= record.keys() and not record.keys().isdisjoint(("score", "value"))


def _run(record: Fields) -> Iterator[Part]:
    extra = object_in(record, "extra")
    metadata = as_object(extra.get("metadata")) or object_in(record, "metadata")
    start = time_of(record.get("start_time"))
    if (kind := str(record["run_type"]).lower()) not in _RUN_TYPES:
        raise Refused(f"The run type {kind[:40]!r} is not known.")
    step = calls.Step(
        record["id"],
        record.get("parent_run_id"),
        {**calls.labels_in(metadata), "app": record.get("session_name")},
        calls.tags_in(metadata, list_of(record.get("tags"))),
        is_tool=kind == "tool",
    )
    if kind in ("llm", "embedding"):
        parameters = as_object(extra.get("invocation_params"))
        reported = as_object(as_object(parsed(record.get("outputs"))).get("llm_output"))
        call = calls.bodies(
            record.get("inputs"),
            record.get("outputs"),
            model=metadata.get("ls_model_name")
            or first(parameters, "model", "model_name")
            or reported.get("model_name"),
            usage=_usage(record, metadata) or _token_usage(as_object(reported.get("token_usage"))),
            settings={name: parameters.get(name) for name in _SETTINGS},
        )
        step.call = (calls.as_embedding(call) if kind == "embedding" else call) | {
            "key": f"{_RUN_KEY}{record['id']}",
            "error": str(record["error"]).partition("\n")[0] if record.get("error") else None,
            "created_at": start,
            "latency_ms": milliseconds(start, time_of(record.get("end_time"))),
            "first_token_ms": milliseconds(start, time_of(record.get("first_token_time"))),
        }
    trace = str(first(record, "trace_id", "parent_run_id", "id"))
    yield Part(_assemble, trace, step, start)
    for name, stats in object_in(record, "feedback_stats").items():
        labels = list(as_object(as_object(stats).get("values")))
        said = number_in(as_object(stats).get("avg")), labels[0] if len(labels) == 1 else None, ""
        at = time_of(record.get("end_time")) or start
        score = traced_score(name, *said, span_key=f"{_RUN_KEY}{record['id']}", created_at=at)
        yield Part(_assemble, trace, scores.Scored(record["id"], score, is_average=True))
    for child in list_of(record.get("child_runs")):
        yield from _run({**child, "trace_id": trace, "parent_run_id": record["id"]})


def _assemble(parts: list[Part]) -> Iterator[Found | Problem]:
    return scores.after_calls(parts, _calls)


def _calls(parts: list[Part]) -> Iterator[Found | Problem]:
    if any(part.value.call for part in parts):
        yield from calls.assemble(parts)
    else:
        yield parts[0].found({"warnings": ["Traces with no run of the type `llm` were left out."]})


def _usage(run: Fields, metadata: Fields) -> Fields | None:
    """LangSmith counts cached tokens inside the prompt's figure."""
    if reported := langchain.usage_of(as_object(metadata.get("usage_metadata"))):
        return reported
    counts = {
        "input_tokens": count_in(run, "prompt_tokens", "input_tokens"),
        "output_tokens": count_in(run, "completion_tokens", "output_tokens"),
        "input_token_details": object_in(run, "prompt_token_details")
        or object_in(run, "input_token_details"),
    }
    return langchain.usage_of(counts) if counts["input_tokens"] else None


def _token_usage(counts: Fields) -> Fields | None:
    """Before the service has counted a run, its counts may be only in its output, in OpenAI's form."""
    cached = as_object(counts.get("prompt_tokens_details")).get("cached_tokens")
    return _usage({**counts, "prompt_token_details": {"cache_read": cached or 0}}, {})
