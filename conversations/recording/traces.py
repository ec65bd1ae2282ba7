"""Recording an export of spans. A bad span costs the others nothing, and bad content loses no spend."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pydantic import ValidationError

from conversations.formats.otlp import reading, wire
from conversations.formats.otlp.spans import Json, Span
from conversations.formats.records import CallIn
from conversations.recording.calls import record_calls
from ctxkit.errors import Refused


def receive(body: bytes, content_type: str) -> bytes:
    """Returns OTLP's answer, once all that could be stored is committed."""
    spans, unreadable = wire.decode(body, content_type)
    export = _Export(rejected=unreadable)
    export.save(export.read(spans))
    return wire.answer(export.rejected, export.warnings, content_type)


@dataclass
class _Export:
    rejected: list[str]
    warnings: list[str] = field(default_factory=list)

    def read(self, spans: list[Span]) -> list[CallIn]:
        reported, records = [], []
        for span in spans:
            with self._rejecting():
                if report := reading.report_of(span):
                    reported.append((span, report))
        batch = {span.key: span for span in spans if span.key}
        for call in reading.calls_in(reported):
            with self._rejecting():
                fields = call.record(batch)
                if not (fields["response"] or fields["error"]):
                    raise Refused(_why_no_usage(call))
                records.append(self._validated(fields))
                self.warnings += records[-1].warnings
        return records

    def save(self, records: list[CallIn]) -> None:
        try:
            record_calls(records)
        except Refused:
            for record in records:
                with self._rejecting():
                    self._save_alone(record)

    def _validated(self, fields: Json) -> CallIn:
        try:
            return CallIn.model_validate(fields)
        except (ValidationError, Refused) as error:
            response = fields["response"] and {**fields["response"], "content": None, "stop_reason": None}
            bare = CallIn.model_validate({**fields, "request": None, "response": response})
            self._warn(error)
            return bare

    def _save_alone(self, record: CallIn) -> None:
        try:
            record_calls([record])
        except Refused as error:
            record_calls([record.model_copy(update={"request": None})])
            self._warn(error)

    def _warn(self, error: Exception) -> None:
        self.warnings.append(f"A call was stored without its messages: {_reason(error)}")

    @contextmanager
    def _rejecting(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, Refused) as error:
            self.rejected.append(_reason(error))


def _why_no_usage(call: reading.TracedCall) -> str:
    if any(span.proto.dropped_attributes_count for span in call.spans):
        return "A span lost its token counts to the sender's limit. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT."
    return "A model call's span has no token counts."


def _reason(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'])) or 'span'}: {first['msg']}."
