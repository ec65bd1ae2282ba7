"""One call, as its spans and the spans around them describe it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from conversations.formats import tags
from conversations.formats.otlp import labels
from conversations.formats.otlp.reports import CUT, Report
from conversations.formats.otlp.spans import Json, Labels, Span
from conversations.formats.providers.values import given
from conversations.formats.records import UNKNOWN_USER, fidelity

MAX_DEPTH = 100
SPAN_KEY = "span:"

_STOP_REASONS = {
    "stop": "end_turn",
    **dict.fromkeys(["tool_call", "tool_calls", "tool-calls"], "tool_use"),
    "length": "max_tokens",
    **dict.fromkeys(["content_filter", "content-filter"], "refusal"),
}


class Filed(NamedTuple):
    """How a call was recorded."""

    key: str
    """Of its charge, or of its failure."""
    user_id: str
    session_id: str
    tags: dict[str, str]
    agent: str
    agent_name: str
    has_messages: bool


class Tree(dict[str, Span]):
    """The spans that are known, by key. Do not change it after its first use."""

    def ancestors(self, span: Span) -> list[Span]:
        """The nearest first, as far as they have arrived."""
        found: list[Span] = []
        while span.parent_key in self and len(found) < MAX_DEPTH:
            found.append(span := self[span.parent_key])
        return found

    def around(self, span: Span) -> list[Span]:
        """Its ancestors, with the trace's root even if a span between them is missing."""
        found = self.ancestors(span)
        root = self._roots.get(span.trace)
        return [*found, root] if root and (found[-1] if found else span).parent_key else found

    def elsewhere(self, span: Span, name: str) -> str:
        """A label of the trace's other spans, if they agree.

        One trace may serve many users in turn, so a span counts only once the trace has ended, or if it
        is directly under one of this span's ancestors.
        """
        parents = {span.key, *(each.parent_key for each in (span, *self.ancestors(span)))}
        named = self._named.get((span.trace, name), {})
        if len(named) != 1:
            return ""
        [(value, their_parents)] = named.items()
        return value if span.trace in self._roots or not parents.isdisjoint(their_parents) else ""

    @cached_property
    def _roots(self) -> dict[str, Span]:
        return {
            span.trace: span for span in self.values() if span.trace and not (span.parent_key or span.is_log)
        }

    @cached_property
    def _named(self) -> dict[tuple[str, str], dict[str, set[str]]]:
        named: dict[tuple[str, str], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for span in self.values():
            for name in ("user", "session"):
                if span.trace and (value := getattr(span.labels, name)):
                    named[span.trace, name][value].add(span.parent_key)
        return named


@dataclass(eq=False)
class TracedCall:
    """The spans of one call and their reports, the innermost first."""

    spans: list[Span] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)
    filed: Filed | None = None
    """If an earlier export has reported it."""
    has_news: bool = True
    """This export reports it, or brings its messages."""
    encloses_others: bool = False

    def merged(self) -> Report:
        """Each part from the report that is closest to what the API said."""
        if len(self.reports) == 1:
            return self.reports[0]
        best = sorted(self.reports, key=lambda each: fidelity(each.usage) if each.usage else -1, reverse=True)
        merged = Report()
        for report in sorted(best, key=lambda each: bool(each.is_cut)):
            merged.fill(report)
        merged.usage = best[0].usage
        merged.is_cut = merged.is_cut and not any(each.request and not each.is_cut for each in best)
        errors = [report.error for report in reversed(self.reports) if report.error]
        merged.error = {name: value for error in errors for name, value in error.items() if value} or None
        return merged

    def labels(self, tree: Tree) -> Json:
        """Its user, session, tags and agent. What it was filed under holds where nothing else is said."""
        own = [span.labels for span in self.spans]
        around = {each: None for span in reversed(self.spans) for each in tree.around(span)}
        members = set(self.spans)
        outside = [
            *(span.labels for span in around if span not in members),
            self.spans[-1].resource.labels,
        ]
        found: Json = {
            "user_id": self._label("user", own, outside, tree) or UNKNOWN_USER,
            "session_id": self._label("session", own, outside, tree),
            "tags": labels.tag_list([*own, *outside]),
            **labels.agent_fields([*own, *outside]),
        }
        if filed := self.filed:
            kept = {
                name: getattr(filed, name) for name, value in found.items() if value in ("", UNKNOWN_USER)
            }
            found |= kept | {"tags": tags.read(filed.tags | tags.read(found["tags"])[0])[0]}
        return found

    def record(self, batch: Mapping[str, Span]) -> Json:
        """The fields of a `CallIn`."""
        tree = batch if isinstance(batch, Tree) else Tree(batch)
        report, named = self.merged(), self.labels(tree)
        timed = next((span for span in self.spans if not span.is_log), self.spans[0])
        key, alias = self._keys(tree, report)
        response = report.usage and {
            "id": report.response_id if key.startswith(SPAN_KEY) or not key else key,
            "model": report.model,
            "content": report.reply,
            "stop_reason": _STOP_REASONS.get(str(report.stop_reason), report.stop_reason),
            "stop_details": {"category": report.refusal_category},
            "usage": report.usage,
        }
        return {
            **named,
            "app": self.app,
            "request": report.request or (self._stand_in(report) if named["session_id"] else None),
            "response": response,
            "error": report.error,
            "partial": bool(report.usage and report.usage.get("output_tokens") is None),
            "key": key,
            "alias": alias,
            "created_at": datetime.fromtimestamp(timed.start / 1e9, UTC) if timed.start else None,
            "latency_ms": (timed.end - timed.start) / 1e6 if 0 < timed.start < timed.end else None,
            "first_token_ms": report.first_token_ms,
            "model": report.requested_model,
            "provider": report.provider,
            "is_embedding": report.is_embedding,
            "is_cut": report.is_cut,
        }

    @property
    def app(self) -> str:
        return self.spans[-1].resource.app

    def _label(self, name: str, own: list[Labels], outside: list[Labels], tree: Tree) -> str:
        """The outermost of the call's own spans is the likeliest to know whose call it is."""
        places = [*reversed(own), *outside]
        return (
            labels.first(places, name)
            or tree.elsewhere(self.spans[-1], name)
            or labels.first(places, f"fallback_{name}")
        )

    def _keys(self, tree: Tree, report: Report) -> tuple[str, str]:
        """Its key, and the key of a span that may report it at this very moment, in another request."""
        inner, outer = self.spans[0], self.spans[-1]
        if self.filed:
            return self.filed.key, self.filed.key
        if self.encloses_others:  # A call inside it may have given this span's key as its alias.
            return f"{inner.key}:own", ""
        if outer is not inner:
            return inner.key, outer.key
        if inner.parent_key and not (inner.parent_key in tree or report.is_embedding):
            return inner.key, inner.parent_key
        return inner.key, inner.key if report.response_id else ""  # A score may name the span days later.

    def _stand_in(self, report: Report) -> Json | None:
        """For messages that were cut away. It names the span, so that it is never taken for a retry."""
        if not (report.is_cut and report.reply):
            return None
        text = f"{CUT} (span {self.spans[0].key.rpartition(':')[2]})"
        settings = given({"model": report.requested_model or report.model, "max_tokens": report.max_tokens})
        return {**settings, "messages": [{"role": "user", "content": text}]}
