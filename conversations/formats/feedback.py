"""Feedback as the API takes it, and as tracers send it in OpenTelemetry's `gen_ai.evaluation.result`."""

import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from conversations.formats.otlp.spans import Json, Span
from conversations.formats.records import Record
from ctxkit.inputs import MAX_ID_LENGTH, Label

EVENT = "gen_ai.evaluation.result"
MAX_NAME_LENGTH = 100
MAX_COMMENT_LENGTH = 5000

_NAME, _VALUE, _LABEL = (f"gen_ai.evaluation.{each}" for each in ("name", "score.value", "score.label"))
_LABELS = {
    **dict.fromkeys(["pass", "passed", "correct", "relevant", "good", "positive", "thumbs_up"], 1.0),
    **dict.fromkeys(["fail", "failed", "incorrect", "not_relevant", "bad", "negative", "thumbs_down"], 0.0),
}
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
    span_key: str
    app: str


def scores_in(spans: Iterable[Span]) -> Iterator[TracedScore | str]:
    """Each score, or the reason why it cannot be used. It may be a log record, an event or a span."""
    for span in spans:
        if not span.is_log and _NAME in span.attributes.keys:
            yield _score(span.attributes.as_dict(), span.parent_key, span)
        for event in span.events:
            if event.name == EVENT:
                yield _score(event.fields, span.parent_key if span.is_log else span.key, span)


def _score(fields: Json, span_key: str, span: Span) -> TracedScore | str:
    name, value = str(fields.get(_NAME) or "")[:MAX_NAME_LENGTH], fields.get(_VALUE)
    label = re.sub("[ -]", "_", str(fields.get(_LABEL)).lower())
    response_id = str(fields.get("gen_ai.response.id") or "")[:MAX_ID_LENGTH]
    if not (response_id or 0 < len(span_key) <= MAX_ID_LENGTH):
        return f"The score {name!r} was left out: it names no span and no gen_ai.response.id."
    if label in _LABELS:
        score = _LABELS[label]
    elif isinstance(value, int | float) and 0 <= value <= 1:
        score = 1 - value if _MEASURES_HARM.search(name) else value
    else:
        return f"The score {name!r} was left out: it needs a value from 0 to 1, or the label pass or fail."
    return TracedScore(
        score=score,
        name=name,
        comment=str(fields.get("gen_ai.evaluation.explanation") or "")[:MAX_COMMENT_LENGTH],
        response_id=response_id,
        span_key=span_key[:MAX_ID_LENGTH],
        app=span.resource.app,
    )
