"""From a batch of spans to the calls that they report. Several tracers may each report the same call."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Status

from conversations.formats.otlp import genai, labels, openinference
from conversations.formats.otlp.labels import ASSOCIATED
from conversations.formats.otlp.spans import Attributes, Json, Report, Span
from conversations.formats.records import UNKNOWN_USER, fidelity
from ctxkit import inputs

USER = ("user.id", "enduser.id", f"{ASSOCIATED}.user_id")
SESSION = (
    "session.id",
    "gen_ai.conversation.id",
    *(f"{ASSOCIATED}.{name}_id" for name in ("session", "conversation", "chat", "thread")),
)
SDK_SPAN = "anthropic.messages.create"
MAX_ANCESTORS = 20
NEIGHBOURS = 50

_STOP_REASONS = {
    "stop": "end_turn",
    "tool_call": "tool_use",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
}
_FIRST_TOKEN = {  # Milliseconds in each attribute's unit.
    "gen_ai.response.time_to_first_chunk": 1000,
    "gen_ai.client.operation.time_to_first_chunk": 1000,
    "gen_ai.server.time_to_first_token": 1000,
    "ai.response.msToFirstChunk": 1,
}
_FIRST_TOKEN_EVENTS = ("First Token Stream Event", "ai.stream.firstChunk")
_PROVIDERS = {"aws": "bedrock", "gcp": "google", "gemini": "google", "vertexai": "google"}
_STATUS = re.compile(r"(?:\w+: )?(?:Error code: )?([45]\d\d)\b")


def report_of(span: Span) -> Report | None:
    """None for a span that is not a model call."""
    report = openinference.read(span.attributes) or genai.read(span.attributes)
    if report is None or "count_tokens" in span.proto.name:
        return None
    report.error = _error(span)
    return report


@dataclass
class TracedCall:
    """The spans of one call, the innermost first."""

    spans: list[Span] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)

    @property
    def response_id(self) -> Any:
        return next((report.response_id for report in self.reports if report.response_id), None)

    def may_be(self, report: Report) -> bool:
        """Whether a span around this call's spans can be another report of it."""
        is_same_kind = report.is_embedding == self.reports[0].is_embedding
        return is_same_kind and not (report.response_id and self.response_id)

    def merged(self) -> Report:
        """Each part from the report that is closest to what the API said."""
        best = sorted(self.reports, key=lambda each: fidelity(each.usage) if each.usage else -1, reverse=True)
        parts = ((getattr(report, part.name) for report in best) for part in fields(Report))
        merged = Report(*(next(filter(None, given), None) for given in parts))
        errors = [report.error for report in reversed(self.reports) if report.error]
        merged.error = {name: value for error in errors for name, value in error.items() if value} or None
        return merged

    def record(self, batch: dict[str, Span]) -> Json:
        """The fields of a `CallIn`."""
        report, inner, outer = self.merged(), self.spans[0], self.spans[-1]
        start, end = inner.proto.start_time_unix_nano, inner.proto.end_time_unix_nano
        service = str(outer.resource.get("service.name") or "")
        spans = self._with_ancestors(batch)
        # The outermost of the call's own spans is the likeliest to know whose call it is.
        places = [span.attributes for span in (*reversed(self.spans), *spans[len(self.spans) :])]
        places.append(spans[-1].resource)
        response = report.usage and {
            "id": report.response_id,
            "model": report.model,
            "content": report.reply,
            "stop_reason": _STOP_REASONS.get(str(report.stop_reason), report.stop_reason),
            "stop_details": {"category": report.refusal_category},
            "usage": report.usage,
        }
        return {
            "user_id": _first(USER, places) or _user_in(report.request) or UNKNOWN_USER,
            "session_id": _first(SESSION, places),
            "app": "" if service.startswith("unknown_service") else service,
            "request": report.request,
            "response": response,
            "error": report.error,
            "partial": bool(report.usage and report.usage.get("output_tokens") is None),
            "key": inner.key,
            "alias": outer.parent_key if outer is inner else outer.key,
            "created_at": datetime.fromtimestamp(start / 1e9, UTC) if start else None,
            "latency_ms": (end - start) / 1e6 if 0 < start <= end else None,
            "first_token_ms": next(filter(None, map(_first_token_ms, self.spans)), None),
            "model": report.requested_model,
            "provider": _provider(places[: len(self.spans)]),
            "is_embedding": report.is_embedding,
            "tags": labels.tag_list(spans),
            **labels.agent_fields(spans),
        }

    def _with_ancestors(self, batch: dict[str, Span]) -> list[Span]:
        spans = list(self.spans)
        while spans[-1].parent_key in batch and len(spans) < len(self.spans) + MAX_ANCESTORS:
            spans.append(batch[spans[-1].parent_key])
        return spans


def calls_in(reported: Sequence[tuple[Span, Report]]) -> list[TracedCall]:
    """Spans are one call if they name one response, or if one wraps the other and they do not disagree."""
    inner_first = sorted(
        reported, key=lambda pair: (pair[0].proto.end_time_unix_nano, -pair[0].proto.start_time_unix_nano)
    )
    calls: list[TracedCall] = []
    by_response: dict[str, TracedCall] = {}
    by_parent: dict[str, TracedCall] = {}
    for span, report in inner_first:
        call = by_response.get(str(report.response_id))
        wrapped = by_parent.get(span.key) or (_failed_within(span, calls) if report.error else None)
        if call is None and wrapped and wrapped.may_be(report):
            call = wrapped
        if call is None:
            calls.append(call := TracedCall())
        call.spans.append(span)
        call.reports.append(report)
        if report.response_id:
            by_response[str(report.response_id)] = call
        if span.parent_key:
            by_parent[span.parent_key] = call
    return calls


def _failed_within(span: Span, calls: list[TracedCall]) -> TracedCall | None:
    """OpenLLMetry's span is not the parent of the SDK's, and a failure has no id. Only time links them."""
    for call in reversed(calls[-NEIGHBOURS:]):
        inner, *others = call.spans
        is_lone_failure = (
            call.reports[0].error and not others and inner.proto.name == SDK_SPAN != span.proto.name
        )
        if is_lone_failure and span.proto.start_time_unix_nano <= inner.proto.start_time_unix_nano:
            return call
    return None


def _error(span: Span) -> Json | None:
    if span.proto.status.code != Status.STATUS_CODE_ERROR:
        return None
    raised = Attributes(pair for event in span.proto.events for pair in event.attributes)
    message = str(raised.get("exception.message") or inputs.clean_text(span.proto.status.message))
    status, named = span.attributes.get("http.response.status_code"), _STATUS.match(message)
    return {
        "status": status or (named and named[1]),
        "type": span.attributes.get("error.type") or raised.get("exception.type") or "error",
        "message": message,
    }


def _user_in(request: Json | None) -> Any:
    match request:
        case {"metadata": {"user_id": user}}:
            return user
    return None


def _first(names: Sequence[str], places: Sequence[Attributes]) -> Any:
    return next(filter(None, (place.get(*names) for place in places)), None)


def _provider(places: Sequence[Attributes]) -> str:
    """As `POST /calls` names it: `aws.bedrock` is `bedrock`."""
    named = _first(("gen_ai.provider.name", "llm.provider", "llm.system", "gen_ai.system"), places)
    name = str(named or "").lower().partition(".")[0][: inputs.MAX_ID_LENGTH]
    return _PROVIDERS.get(name, name)


def _first_token_ms(span: Span) -> float | None:
    start = span.proto.start_time_unix_nano
    times = [
        (event.time_unix_nano - start) / 1e6
        for event in span.proto.events
        if event.name in _FIRST_TOKEN_EVENTS
    ]
    for name, unit in _FIRST_TOKEN.items():
        if isinstance(value := span.attributes.get(name), int | float):
            times.insert(0, value * unit)
    return next((time for time in times if 0 <= time < 2**31 - 1), None)
