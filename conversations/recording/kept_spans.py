"""Remembering what a trace has said. Parents end last, so its spans may come over several requests."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from conversations.formats import tags
from conversations.formats.otlp import grouping
from conversations.formats.otlp.calls import Filed, TracedCall
from conversations.formats.otlp.reading import Export, StoredSpan
from conversations.formats.otlp.reports import Report
from conversations.formats.otlp.spans import Event, Labels, Resource, Span
from conversations.models import KeptSpan
from conversations.models.app import usage_only_apps
from ctxkit import locks, slices
from ctxkit.inputs import MAX_ID_LENGTH

BATCH = 500
MOST_READ = 20_000  # The newest spans of a batch of traces.
TWIN_WITHIN = timedelta(minutes=15)
MAX_TRACE_LENGTH = 64


def load(export: Export) -> list[StoredSpan]:
    """The earlier spans of the export's traces, and of other traces that may report the same calls."""
    traces = {span.trace for span in (*export.reports, *export.others, *export.logs) if span.trace}
    ids = {str(report.response_id) for report in export.reports.values() if report.response_id}
    marks = {mark for span, report in export.reports.items() if (mark := grouping.twin_mark(span, report))}
    rows = KeptSpan.objects.all()
    recent = rows.filter(twin_mark__gt="", created_at__gte=timezone.now() - TWIN_WITHIN) if marks else rows
    traces.update(
        trace
        for (trace,) in _where_in(rows.filter(call_key__gt="") if ids else rows, "call_key", ids, "trace")
    )
    traces.update(trace for (trace,) in _where_in(recent, "twin_mark", marks, "trace"))
    found = _where_in(rows, "trace", traces, "pk", "key", "trace", "summary", "filed", "events")
    return [_kept(*row) for _, *row in sorted(found, key=lambda row: row[0])]


def save(export: Export, calls: Sequence[TracedCall], kept: Sequence[StoredSpan]) -> set[str]:
    """Keep the export's spans that a later one may need, and return their keys."""
    filed = {span.key: call.filed for call in calls for span in call.spans if call.filed}
    before = {each.span.key: each.filed for each in kept}
    used = {key for key, each in filed.items() if each.has_messages}
    spent = [each.span.key for each in kept if each.span.events and each.span.parent_key in used]
    new = [span for span in _needed(export, kept, used) if span.key not in before]
    changed = {key: each for key, each in filed.items() if before.get(key, each) != each}
    if new or spent or changed:
        rows = [
            _row(
                span,
                export.reports.get(span),
                filed.get(span.key),
                span.is_log and span not in export.reports,
            )
            for span in new
        ]
        with locks.holding_users({row.user_id for row in rows} | {each.user_id for each in changed.values()}):
            KeptSpan.objects.bulk_create(rows, ignore_conflicts=True)
            for key, each in changed.items():
                KeptSpan.objects.filter(key=key).update(call_key=each.key, user_id=each.user_id, filed=each)
            for start in range(0, len(spent), BATCH):
                KeptSpan.objects.filter(key__in=spent[start : start + BATCH]).delete()
    return {span.key for span in new}


def delete_expired() -> None:
    slices.delete(KeptSpan.objects.expired())


def _needed(export: Export, kept: Sequence[StoredSpan], used: set[str]) -> list[Span]:
    """A complete call that is a trace of its own needs nothing, and nor does a plain database query."""

    def is_complete(span: Span) -> bool:
        labels = span.labels
        return bool(not span.parent_key and labels.user and labels.session and span.key in used)

    spans = [
        *(span for span, report in export.reports.items() if report.is_detached or not is_complete(span)),
        *(log for log in export.logs if log.parent_key not in used),
        *(
            span
            for span in export.others
            if not span.is_log and (span.labels or (span.parent_key and not span.is_client))
        ),
    ]
    if not (spans or kept):
        return []
    inner = [*spans, *(each.span for each in kept)]
    above = [each for span in inner if not span.is_log for each in export.tree.around(span)]
    return [
        span
        for span in dict.fromkeys([*spans, *above])
        if span.key and 0 < len(span.trace) <= MAX_TRACE_LENGTH and len(span.key) <= MAX_ID_LENGTH
    ]


def _row(span: Span, report: Report | None, filed: Filed | None, holds_message: bool) -> KeptSpan:
    summary = {
        "parent_key": span.parent_key,
        "start": span.start,
        "end": span.end,
        "app": span.resource.app,
        "name": span.name if span.name == grouping.SDK_SPAN else "",
        "is_log": span.is_log,
        "labels": _said(_with_valid_tags(span.labels)),
        "resource": _said(span.resource.labels),
        "report": report and _said(_without_content(report)),
    }
    named = span.labels.user or span.resource.labels.user or span.labels.fallback_user
    return KeptSpan(
        key=span.key,
        trace=span.trace,
        user_id=filed.user_id if filed else named[:MAX_ID_LENGTH],
        call_key=filed.key if filed else "",
        twin_mark=grouping.twin_mark(span, report) if report else "",
        summary=summary,
        filed=filed,
        events=span.events if holds_message and span.resource.app not in usage_only_apps else None,
    )


def _kept(key: str, trace: str, summary: dict[str, Any], filed: list[Any] | None, events: Any) -> StoredSpan:
    span = Span(
        trace,
        key,
        resource=Resource(summary["app"], Labels(**summary["resource"])),
        labels=Labels(**summary["labels"]),
        events=[Event(*event) for event in events or ()],
        **{name: summary[name] for name in ("parent_key", "start", "end", "name", "is_log")},
    )
    report = None if summary["report"] is None else Report(**summary["report"])
    return StoredSpan(span, report, Filed(*filed) if filed else None)


def _with_valid_tags(labels: Labels) -> Labels:
    """Metadata may hold whole documents, which no tag can."""
    valid, _ = tags.read([{key: value} for key, value in labels.tags])
    return replace(labels, tags=list(valid.items()))


def _without_content(report: Report) -> Report:
    error = report.error and {**report.error, "message": ""}
    return replace(report, request=None, reply=None, error=error)


def _said(fields: Labels | Report) -> dict[str, Any]:
    return {name: value for name, value in vars(fields).items() if value}


def _where_in(rows: QuerySet[KeptSpan], column: str, values: Collection[str], *fields: str) -> Iterator[Any]:
    listed = list(values)
    for start in range(0, len(listed), BATCH):
        some = rows.filter(**{f"{column}__in": listed[start : start + BATCH]})
        yield from some.order_by("-pk").values_list(*fields)[:MOST_READ]
