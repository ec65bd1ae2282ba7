"""From an export of spans or log records to the calls that it reports. Nothing here reads a database.

A bad span costs the others nothing, and bad content loses no spend.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from conversations.formats.otlp import conventions, events, grouping
from conversations.formats.otlp.calls import Filed, TracedCall, Tree
from conversations.formats.otlp.receipts import Reason, Receipt
from conversations.formats.otlp.reports import Report
from conversations.formats.otlp.spans import Json, Span
from conversations.formats.otlp.wire import Unreadable
from conversations.formats.records import UNKNOWN_USER, CallIn
from ctxkit import inputs
from ctxkit.errors import Refused

_FIRST_TOKEN = {  # Milliseconds in each attribute's unit.
    "gen_ai.response.time_to_first_chunk": 1000,
    "gen_ai.client.operation.time_to_first_chunk": 1000,
    "gen_ai.server.time_to_first_token": 1000,
    "ai.response.msToFirstChunk": 1,
}
_FIRST_TOKEN_EVENTS = ("First Token Stream Event", "ai.stream.firstChunk", "new_token")
_PROVIDER = ("gen_ai.provider.name", "llm.provider", "llm.system", "gen_ai.system")
_STRANDS = "strands-agents"
_PROVIDERS = {
    **dict.fromkeys(["aws", "amazon-bedrock", "amazon_bedrock"], "bedrock"),
    **dict.fromkeys(["gcp", "gemini", "vertexai", "google_genai"], "google"),
    **dict.fromkeys(["langchain", _STRANDS], ""),
}
_STATUS = re.compile(r"(?:\w+: )?(?:Error code: )?([45]\d\d)\b")
_INDEX = re.compile(r"\.\d+(?=\.|$)")


@dataclass(eq=False)
class StoredSpan:
    """What is remembered of a span, for those of its trace that are still to come."""

    span: Span
    report: Report | None = None
    filed: Filed | None = None


def records_in(spans: Sequence[Span], unreadable: Iterable[Unreadable] = ()) -> tuple[list[CallIn], Receipt]:
    """The calls in spans and log records from `wire.decode`. Give it whole traces: it remembers nothing."""
    export = Export(spans, unreadable)
    records = export.records(export.find_calls())
    for call, record in records.items():
        export.count(call, record)
    return list(records.values()), export.receipt


def report_of(span: Span) -> Report | None:
    """None for a span that is not a model call."""
    convention = conventions.convention_of(span)
    report = convention.read(span) if convention and "count_tokens" not in span.name else None
    if report is None:
        return None
    provider = str(report.provider or span.attributes.get(*_PROVIDER) or "").lower().partition(".")[0]
    report.provider = _PROVIDERS.get(provider, provider[: inputs.MAX_ID_LENGTH])
    report.first_token_ms = _first_token_ms(span, report.first_token_ms, in_ms=provider == _STRANDS)
    report.max_tokens = span.attributes.get("gen_ai.request.max_tokens") if report.is_cut else None
    report.error = report.error or _error(span)
    span.labels.fallback_user = span.labels.fallback_user or _user_in(report.request)
    return report


class Export:
    def __init__(
        self, spans: Sequence[Span], unreadable: Iterable[Unreadable] = (), receipt: Receipt | None = None
    ) -> None:
        self.receipt = receipt or Receipt()
        self.tree = Tree()
        self.reports: dict[Span, Report] = {}
        self.others: list[Span] = []
        """The spans that report no call."""
        self.logs: list[Span] = []
        """The log records that hold a span's messages."""
        self._suspects: list[Span] = []
        for reason in unreadable:
            self.receipt.apps[reason.app].spans += 1
            self.receipt.apps[reason.app].note(Reason.UNREADABLE)
            self.receipt.rejected.append(reason)
        for span in {span.key or id(span): span for span in spans}.values():
            self.receipt.apps[span.resource.app].spans += 1
            try:
                self._read(span)
            except (ValueError, TypeError, LookupError, Refused) as error:
                self.reject(span, Reason.UNREADABLE, explain(error))

    def find_calls(self, kept: Sequence[StoredSpan] = ()) -> list[TracedCall]:
        """The calls of this export, and the earlier ones of the same traces. Call it once."""
        arrived = {span.key: span for span in (*self.others, *self.reports, *self.logs) if span.key}
        earlier = [each for each in kept if each.span.key not in arrived]
        self.tree.update({each.span.key: each.span for each in earlier} | arrived)
        reported = [*((each.span, each.report) for each in earlier if each.report), *self.reports.items()]
        calls = grouping.group(
            reported, self.tree, {each.span.key: each.filed for each in kept if each.filed}
        )
        logs: dict[str, list[Span]] = defaultdict(list)
        for log in (*(each.span for each in earlier if each.span.events), *self.logs):
            logs[log.parent_key].append(log)
        for call in calls:
            call.has_news = any(span in self.reports for span in call.spans)
            if logs:
                _add_messages(call, [log for span in call.spans for log in logs[span.key]])
        self._count_the_rest(calls)
        return calls

    def records(self, calls: Iterable[TracedCall]) -> dict[TracedCall, CallIn]:
        """Each call that cannot be recorded is in the receipt."""
        records = {}
        for call in calls:
            fields = call.record(self.tree)
            if not (fields["response"] or fields["error"]):
                self.reject(call.spans[-1], Reason.NO_TOKEN_COUNTS, _why_no_usage(call))
                continue
            try:
                records[call] = self._validated(fields)
            except (ValueError, Refused) as error:
                self.reject(call.spans[-1], Reason.UNREADABLE, explain(error))
            else:
                self.receipt.warnings += records[call].warnings
        return records

    def count(self, call: TracedCall, record: CallIn) -> None:
        """Note a call that has not been reported before."""
        app = self.receipt.apps[call.app]
        app.calls += 1
        lacking = gaps(record.user_id, record.session_id, has_messages(record))
        if record.is_cut:
            lacking = lacking - {Reason.NO_MESSAGES} | {Reason.CUT_CONTENT}
        for reason in lacking:
            app.note(reason, _names(call.spans))

    def reject(self, span: Span, reason: Reason, sentence: str) -> None:
        self.receipt.apps[span.resource.app].note(reason, _names([span]))
        self.receipt.rejected.append(sentence)

    def warn_of_lost_messages(self, error: Exception) -> None:
        self.receipt.warnings.append(f"A call was stored without its messages: {explain(error)}")

    def _read(self, span: Span) -> None:
        is_message = span.is_log and span.name in events.NAMES
        report = None if is_message and span.name != events.DETAILS else report_of(span)
        if report and (report.usage or not is_message):
            self.reports[span] = report
        elif is_message and span.parent_key:
            self.logs.append(span)
        elif is_message:
            self.reject(span, Reason.NO_TOKEN_COUNTS, "A log record holds messages, and names no span.")
        else:
            self.others.append(span)
            if not conventions.convention_of(span) and conventions.looks_like_a_call(span):
                self._suspects.append(span)

    def _count_the_rest(self, calls: Sequence[TracedCall]) -> None:
        """A strange span is no loss if a call was found inside it or around it."""
        in_calls = {span for call in calls for span in call.spans}
        wrappers = {each for span in in_calls for each in self.tree.ancestors(span)} if self._suspects else ()
        lost = {
            span: None
            for span in self._suspects
            if span not in wrappers and self.tree.get(span.parent_key) not in in_calls
        }
        for span in lost:
            sentence = f"The span {span.name[:80]!r} looks like a model call, in no convention that is known."
            self.reject(span, Reason.UNKNOWN_CONVENTION, sentence)
        for span in (*self.others, *self.reports):
            self.receipt.apps[span.resource.app].ordinary += span not in in_calls and span not in lost

    def _validated(self, fields: Json) -> CallIn:
        try:
            return CallIn.model_validate(fields)
        except (ValidationError, Refused) as error:
            response = fields["response"] and {**fields["response"], "content": None, "stop_reason": None}
            bare = CallIn.model_validate({**fields, "request": None, "response": response})
            self.warn_of_lost_messages(error)
            return bare


def has_messages(record: CallIn) -> bool:
    """An embeddings call and a failed one need none."""
    return bool(record.is_embedding or not record.response or (record.request and record.request.messages))


def gaps(user_id: str, session_id: str, has_messages: bool) -> set[Reason]:
    lacks = {
        Reason.NO_USER: user_id == UNKNOWN_USER,
        Reason.NO_SESSION: not session_id,
        Reason.NO_MESSAGES: not has_messages,
    }
    return {reason for reason, is_lacking in lacks.items() if is_lacking}


def explain(error: Exception) -> str:
    if isinstance(error, TypeError | LookupError):
        return "An attribute does not have the form that its convention gives it."
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'])) or 'span'}: {first['msg']}."


def _add_messages(call: TracedCall, logs: list[Span]) -> None:
    """A call's log records may be split over several exports, so they count once its reply is among them."""
    said = sorted((event for log in logs for event in log.events), key=lambda event: event.time)
    if not said or (call.filed and call.filed.has_messages and not call.merged().error):
        return
    if events.has_reply(said) or call.merged().error:
        try:
            call.reports[0] = replace(call.reports[0]).fill(events.read(said))
        except (ValueError, TypeError, LookupError):
            return  # The call is counted as having no messages.
        call.has_news = True


def _names(spans: Iterable[Span]) -> Iterable[str]:
    return (inputs.clean_text(_INDEX.sub(".N", name)) for span in spans for name in span.attributes.keys)


def _why_no_usage(call: TracedCall) -> str:
    if any(span.dropped_attributes for span in call.spans):
        return "A span lost its token counts to the sender's limit. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT."
    return "A model call's span has no token counts."


def _error(span: Span) -> Json | None:
    if span.error is None:
        return None
    raised = {name: value for event in span.events for name, value in event.fields.items()}
    message = str(raised.get("exception.message") or span.error)
    status, named = span.attributes.get("http.response.status_code"), _STATUS.match(message)
    return {
        "status": status or (named and named[1]),
        "type": span.attributes.get("error.type") or raised.get("exception.type") or "error",
        "message": message,
    }


def _user_in(request: Json | None) -> str:
    match request:
        case {"metadata": {"user_id": str(user) | int(user)}} | {"user": str(user)}:
            return str(user)
    return ""


def _first_token_ms(span: Span, given: Any, *, in_ms: bool) -> float | None:
    times = [given]
    for name, unit in _FIRST_TOKEN.items():
        if name in span.attributes.keys and isinstance(value := span.attributes.get(name), int | float):
            times.append(value if in_ms else value * unit)
    times += [(event.time - span.start) / 1e6 for event in span.events if event.name in _FIRST_TOKEN_EVENTS]
    return next((time for time in times if isinstance(time, int | float) and 0 <= time < 2**31 - 1), None)
