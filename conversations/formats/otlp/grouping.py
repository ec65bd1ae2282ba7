"""Which spans report one call. Tracers wrap each other, and a parent may repeat its children's sum."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from hashlib import sha256

from conversations.formats.otlp.calls import MAX_DEPTH, SPAN_KEY, Filed, TracedCall, Tree
from conversations.formats.otlp.reports import Report
from conversations.formats.otlp.spans import Span

SDK_SPAN = "anthropic.messages.create"
NEIGHBOURS = 50
MINUTE = 60 * 10**9
CLOCK_SLACK = 2 * 10**6  # Nanoseconds. Some tracers round their times to milliseconds.


def group(
    reported: Sequence[tuple[Span, Report]], tree: Tree, filed: Mapping[str, Filed]
) -> list[TracedCall]:
    """A span that only repeats a sum is in no call. `filed` is by the keys of spans that came earlier."""
    reporting = {span.key for span, _ in reported}
    above = {span: tree.ancestors(span) for span, _ in reported}
    calls: list[TracedCall] = []
    by_key: dict[str, TracedCall] = {}
    inside: dict[str, dict[TracedCall, None]] = defaultdict(dict)
    for span, report in sorted(
        reported, key=lambda pair: (-len(above[pair[0]]), pair[0].end, -pair[0].start)
    ):
        earlier = filed.get(span.key)
        keys = [str(key) for key in (report.response_id, earlier and earlier.key) if key]
        below = inside.pop(span.key, {})
        inner = [each for each in below if bool(each.reports[0].is_embedding) == bool(report.is_embedding)]
        call = next(filter(None, map(by_key.get, keys)), None) or (
            _same_call(report, inner) if inner else None
        )
        is_sum = bool(inner) and _is_sum(report, inner)
        if is_sum and not (call or earlier) and len(inner) == 1:
            call = inner[0]  # It may still know the messages.
        if call is None and not is_sum:
            calls.append(call := TracedCall(encloses_others=bool(below)))
        if call:
            call.spans.append(span)
            call.reports.append(replace(report, usage=None) if is_sum else report)
            by_key |= dict.fromkeys(keys, call)
            below[call] = None
        if parent := _enclosing(above[span], reporting):
            inside[parent.key] |= below
    calls = _join_twins(calls)
    for call in calls if filed else ():
        known = (filed[span.key] for span in call.spans if span.key in filed)
        call.filed = min(
            known, key=lambda each: (each.key.startswith(SPAN_KEY), not each.has_messages), default=None
        )
    return sorted(calls, key=lambda call: call.spans[0].start)


def twin_mark(span: Span, report: Report) -> str:
    """What the SDK's span shares with another tracer's, where neither an id nor a parent links them."""
    if span.name == SDK_SPAN or (not report.response_id and (report.is_detached or report.error)):
        return sha256(repr((span.resource.app, report.counts)).encode()).hexdigest()[:16]
    return ""


def links(span: Span, report: Report) -> tuple[str, ...]:
    """For reading a trace at a time: those whose spans share one of these must be read together."""
    found = [str(report.response_id)] if report.response_id else []
    if mark := twin_mark(span, report):
        minute = span.end // MINUTE  # The SDK's span ends a moment before its twin.
        found += [f"{mark}:{minute}", *([] if span.name == SDK_SPAN else [f"{mark}:{minute - 1}"])]
    return tuple(found)


def _enclosing(ancestors: Sequence[Span], reporting: set[str]) -> Span | None:
    """A call that a tool or an agent makes is its own, whichever call that work is under."""
    for span in ancestors if len(ancestors) < MAX_DEPTH else ():
        if span.key in reporting:
            return span
        if span.labels.kind:
            break
    return None


def _same_call(report: Report, inner: Sequence[TracedCall]) -> TracedCall | None:
    """The call that this report is another of, among those directly inside its span."""
    billed = [call for call in inner if call.merged().usage]
    if not billed:  # A failed attempt inside a call that succeeded is a call of its own.
        return inner[-1] if report.error or not report.usage or not inner[-1].merged().error else None
    if len(billed) != 1:
        return None
    known = billed[0].merged()
    if report.counts in (None, known.counts):
        return billed[0]
    return None if _are_distinct(report, known) or _is_sum(report, billed) else billed[0]


def _is_sum(report: Report, inner: Sequence[TracedCall]) -> bool:
    billed = [merged for call in inner if (merged := call.merged()).usage]
    if len(billed) == 1:
        is_partial = billed[0].usage and billed[0].usage.get("output_tokens") is None
        return _size(report) > _size(billed[0]) and not (
            is_partial or report.response_id or _are_distinct(report, billed[0])
        )
    sizes = list(map(_size, billed))
    return bool(billed) and (not report.response_id or _size(report) in (0, sum(sizes), *sizes))


def _size(report: Report) -> int:
    """Tracers disagree on whether the prompt includes the cache, so the reply's tokens are compared."""
    prompt, output = report.counts or (0, 0)
    return prompt if report.is_embedding else output if isinstance(output, int) else 0


def _are_distinct(outer: Report, inner: Report) -> bool:
    if outer.response_id and inner.response_id:
        return bool(outer.response_id != inner.response_id)
    short, long = sorted((str(each.model or "").rpartition("/")[2] for each in (outer, inner)), key=len)
    return short.removesuffix("-latest") not in long


def _join_twins(calls: list[TracedCall]) -> list[TracedCall]:
    """The SDK's span lies within its twin's time, and has the same counts, or has failed too."""
    alone: dict[str, list[TracedCall]] = defaultdict(list)
    for call in sorted(calls, key=lambda call: call.spans[0].end):
        if len(call.spans) == 1 and call.spans[0].name == SDK_SPAN:
            alone[twin_mark(call.spans[0], call.reports[0])].append(call)
    joined = set()
    for call in sorted(calls, key=lambda call: call.spans[-1].end) if alone else ():
        outer = call.spans[-1]
        if any(span.name == SDK_SPAN for span in call.spans):
            continue
        candidates = alone.get(twin_mark(outer, call.merged()), [])
        last = bisect_right(candidates, outer.end + CLOCK_SLACK, key=lambda each: each.spans[0].end)
        near = candidates[max(last - NEIGHBOURS, 0) : last]
        if within := [each for each in near if each.spans[0].start >= outer.start - CLOCK_SLACK]:
            twin = min(within, key=lambda each: abs(each.spans[0].end - outer.end))
            candidates.remove(twin)
            joined.add(twin)
            call.spans[:0], call.reports[:0] = twin.spans, twin.reports
    return [call for call in calls if call not in joined]
