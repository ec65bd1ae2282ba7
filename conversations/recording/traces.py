"""Recording an export of spans or log records, together with what its traces have said before."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from conversations.formats.feedback import scores_in
from conversations.formats.otlp import reading
from conversations.formats.otlp.calls import SPAN_KEY, Filed, TracedCall
from conversations.formats.otlp.reading import Export, StoredSpan
from conversations.formats.otlp.receipts import Reason, Receipt
from conversations.formats.otlp.spans import Span
from conversations.formats.otlp.wire import Unreadable
from conversations.formats.records import CallIn
from conversations.recording import feedback, kept_spans, relabelling, tool_ids
from conversations.recording.calls import RecordedCall, record_calls
from conversations.recording.usage_only import NOT_STORED
from ctxkit.errors import Refused


def receive(spans: Sequence[Span], unreadable: Iterable[Unreadable] = ()) -> Receipt:
    """Returns once all that could be stored is committed. After a crash, the sender's retry finishes it."""
    export = Export(spans, unreadable)
    kept = kept_spans.load(export)
    if saved := _record(export, kept):
        # Another request may have brought more of these traces meanwhile. Each saves before it looks again,
        # so at least one of the two sees both.
        seen = saved | {each.span.key for each in kept}
        kept = kept_spans.load(export)
        if any(each.span.key not in seen for each in kept):
            _record(Export([], receipt=export.receipt), kept)
    _record_scores(spans, export.receipt)
    return export.receipt


def _record_scores(spans: Sequence[Span], receipt: Receipt) -> None:
    if found := list(scores_in(spans)):
        receipt.warnings += [each for each in found if isinstance(each, str)]
        if feedback.add_traced([each for each in found if not isinstance(each, str)]):
            receipt.warnings.append(feedback.WAITING)


def _record(export: Export, kept: Sequence[StoredSpan]) -> set[str]:
    """Returns the keys of the spans that it has kept."""
    calls = export.find_calls(kept)
    standing = {call.filed.key for call in calls if call.filed}
    earlier = {each.filed.key: each.filed for each in kept if each.filed}
    relabelling.retract(
        [filed for key, filed in earlier.items() if key not in standing and key.startswith(SPAN_KEY)]
    )
    _relabel(export, calls)
    records = export.records(call for call in calls if call.has_news)
    for call, recorded in _save(export, records).items():
        if recorded.charge and not export.receipt.charge_id:
            export.receipt.charge_id = recorded.charge.pk
        if NOT_STORED in recorded.record.warnings and NOT_STORED not in export.receipt.warnings:
            export.receipt.warnings.append(NOT_STORED)
        if not (recorded.duplicate or call.filed):
            export.count(call, recorded.record)
        if recorded.conversation_id and any(report.lacks_tool_ids for report in call.reports):
            tool_ids.complete(recorded.conversation_id, recorded.record)
        _note_filed(
            export, call, recorded.record, recorded.charge.key if recorded.charge else recorded.record.key
        )
    return kept_spans.save(export, calls, kept)


def _relabel(export: Export, calls: Sequence[TracedCall]) -> None:
    changes = {}
    for call in calls:
        if call.filed and call.filed._replace(**call.labels(export.tree)) != call.filed:
            fields = call.record(export.tree)
            response = fields["response"] and {**fields["response"], "content": None}
            try:
                record = CallIn.model_validate({**fields, "request": None, "response": response})
            except (ValueError, Refused) as error:
                export.receipt.warnings.append(f"A call keeps its old labels: {reading.explain(error)}")
            else:
                changes[call] = relabelling.Change(call.filed, record)
    relabelling.relabel(list(changes.values()))
    for call, (filed, record) in changes.items():
        _note_filed(export, call, record, filed.key)


def _save(export: Export, records: dict[TracedCall, CallIn]) -> dict[TracedCall, RecordedCall]:
    with suppress(Refused):
        return dict(zip(records, record_calls(list(records.values())), strict=True))
    recorded = {}
    for call, record in records.items():
        try:
            recorded[call] = _save_alone(export, record)
        except Refused as error:
            export.reject(call.spans[-1], Reason.UNREADABLE, str(error))
    return recorded


def _save_alone(export: Export, record: CallIn) -> RecordedCall:
    try:
        [recorded] = record_calls([record])
    except Refused as error:
        [recorded] = record_calls([record.model_copy(update={"request": None})])
        export.warn_of_lost_messages(error)
    return recorded


def _note_filed(export: Export, call: TracedCall, record: CallIn, key: str) -> None:
    before = call.filed
    has_messages = reading.has_messages(record) or bool(before and before.has_messages)
    call.filed = Filed(
        key, record.user_id, record.session_id, record.tags, record.agent, record.agent_name, has_messages
    )
    if before:
        lacked = reading.gaps(before.user_id, before.session_id, before.has_messages)
        export.receipt.apps[call.app].resolved.update(
            lacked - reading.gaps(record.user_id, record.session_id, has_messages)
        )
