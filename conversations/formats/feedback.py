"""Feedback as the API takes it, and tracers' scores, such as OpenTelemetry's `gen_ai.evaluation.result`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from conversations.formats.otlp.spans import Json, Span
from conversations.formats.records import Record, Time
from ctxkit.inputs import MAX_ID_LENGTH, Label

EVENT = "gen_ai.evaluation.result"
SESSION_KEY = "session:"
MAX_NAME_LENGTH = 100
MAX_COMMENT_LENGTH = 5000

_NAME, _VALUE, _LABEL = (f"gen_ai.evaluation.{each}" for each in ("name", "score.value", "score.label"))
_GOOD = "pass passed correct relevant good positive thumbs_up up like helpful"
_BAD = "fail failed incorrect not_relevant irrelevant bad negative thumbs_down down dislike unhelpful"
_LABELS = dict.fromkeys(_GOOD.split(), 1.0) | dict.fromkeys(_BAD.split(), 0.0)
_MEASURES_HARM = re.compile("toxic|hallucinat|harmful|bias|violen|hate|profan|frustrat", re.IGNORECASE)


def _number(value: Any) -> Any:
    return float(value) if isinstance(value, bool) else value


class FeedbackIn(Record):
    score: Annotated[float, Field(ge=0, le=1), BeforeValidator(_number)] = Field(
        description="From 0, the worst, to 1. Below 0.5 it raises a flag."
    )
    name: str = Field("", max_length=MAX_NAME_LENGTH, description="What was scored, such as `thumbs`.")
    comment: str = Field("", max_length=MAX_COMMENT_LENGTH)
    response_id: Label = Field("", description="The id of the response. Default: the latest reply.")


class TracedScore(FeedbackIn):
    span_key: Label
    """`span:TRACE:SPAN`, with no SPAN for a whole trace, or `session:ID`."""
    app: str = ""
    call_keys: list[str] = Field(default_factory=list)
    """Of the calls under that span, where a file has them."""
    created_at: Time | None = None


def traced_score(name: Any, value: Any, label: Any, comment: Any, **fields: Any) -> TracedScore | str:
    """A tracer's score on our scale, or the reason why it cannot be used."""
    name = str(name or "")[:MAX_NAME_LENGTH]
    if (word := re.sub("[ -]", "_", str(label).lower())) in _LABELS:
        score = _LABELS[word]
    elif isinstance(value, int | float) and 0 <= value <= 1:
        score = 1 - value if _MEASURES_HARM.search(name) else value
    else:
        return f"The score {name!r} was left out: it needs a value from 0 to 1, or the label pass or fail."
    return TracedScore(score=score, name=name, comment=str(comment or "")[:MAX_COMMENT_LENGTH], **fields)


def number_in(cell: Any) -> Any:
    """A score in a CSV file is text. A spreadsheet may have given it a decimal comma."""
    with suppress(ValueError):
        if isinstance(cell, str):
            return float({"true": "1", "false": "0"}.get(cell.strip().lower(), cell.replace("0,", "0.", 1)))
    return cell


def scores_in(spans: Iterable[Span]) -> Iterator[TracedScore | str]:
    """Each score, or the reason why it cannot be used. It may be a log record, an event or a span."""
    for span in spans:
        if not span.is_log and _NAME in span.attributes.keys:
            yield _score(span.attributes.as_dict(), span.parent_key, span)
        for event in span.events:
            if event.name == EVENT:
                yield _score(event.fields, span.parent_key if span.is_log else span.key, span)


def _score(fields: Json, span_key: str, span: Span) -> TracedScore | str:
    name = str(fields.get(_NAME) or "")[:MAX_NAME_LENGTH]
    response_id = str(fields.get("gen_ai.response.id") or "")[:MAX_ID_LENGTH]
    if not (response_id or 0 < len(span_key) <= MAX_ID_LENGTH):
        return f"The score {name!r} was left out: it names no span and no gen_ai.response.id."
    said = map(fields.get, (_VALUE, _LABEL, "gen_ai.evaluation.explanation"))
    return traced_score(
        name, *said, response_id=response_id, span_key=span_key[:MAX_ID_LENGTH], app=span.resource.app
    )
