"""Estimates of what the API's own compaction and tool-result clearing do to a request with full history."""

from bisect import bisect_left
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from conversations.context import Content, Context, Entry, History, Settings, Source, build, summarise
from conversations.context.blocks import kind_of
from conversations.context.plan import Plan, summary_size
from conversations.context.record import SUMMARY, Record
from conversations.context.scene import UNLIMITED, Cut, Scene
from conversations.context.tokens import count_content
from conversations.models import LabCandidate

Kind = LabCandidate.ServerEdit

DEFAULT_TRIGGERS = {Kind.COMPACTION.value: 150_000, Kind.TOOL_CLEARING.value: 100_000}
DESCRIPTIONS = {
    Kind.COMPACTION.value: "Past the budget, the bot's own model replaces the history with a summary.",
    Kind.TOOL_CLEARING.value: "Past the budget, all but the last three tool results are emptied.",
}
KEPT_TOOL_RESULTS = 3
CLEARED = "[cleared]"


class Compaction(NamedTuple):
    """The pass in which the bot's model reads the whole prompt and writes its summary."""

    context: Context
    output_tokens: int


class _ClearableEntry(Entry):
    @cached_property
    def short_content(self) -> Content:
        if isinstance(self.content, str):
            return self.content
        cleared = [
            each | {"content": CLEARED} if kind_of(each) == "tool_result" else each for each in self.content
        ]
        return cleared if count_content(cleared) < self.tokens else self.content


class ServerEdits:
    """One conversation's calls, in order. An edit is made when a prompt is over the budget, and it lasts."""

    def __init__(self, source: Source, kind: str, settings: Settings) -> None:
        self._kind, self._trigger = kind, settings.token_budget or DEFAULT_TRIGGERS[kind]
        entries = source.history.entries
        history = History(
            _ClearableEntry(each.role, each.content, each.tokens, each.created_at) for each in entries
        )
        # The API knows nothing of what ctxadmin and its operators hold.
        self._source = replace(source, history=history, corrections=())
        self._settings = Settings(
            "full", cache=settings.cache, cache_ttl=settings.cache_ttl, placement="messages"
        )
        self._results = [at for at, each in enumerate(entries) if each.speaker == "tool"]
        self._plan, self._summary = Plan(Cut(0)), ""

    def next_call(self, upto: int, message: Content | None = None) -> tuple[Context, Compaction | None]:
        whole = build(self._source, self._settings, upto=upto, message=message)
        before = self._edited(whole)
        if before.tokens <= self._trigger:
            return before, None
        if self._kind == Kind.TOOL_CLEARING:
            self._clear(whole.scene)
            return self._edited(whole), None
        output_tokens = self._compact(before)
        return self._edited(whole), Compaction(before, output_tokens) if output_tokens else None

    def _edited(self, whole: Context) -> Context:
        cut = self._plan.cut
        if cut.start <= whole.scene.first and not cut.whole_from:
            return whole
        plan = replace(self._plan, cut=cut._replace(start=max(cut.start, whole.scene.first)))
        return replace(whole, plan=plan, keeps_thinking=False)

    def _clear(self, scene: Scene) -> None:
        if (count := bisect_left(self._results, scene.stored)) > KEPT_TOOL_RESULTS:
            self._plan = Plan(Cut(0, self._results[count - KEPT_TOOL_RESULTS]))

    def _compact(self, before: Context) -> int:
        """The tokens written. None are where a summary would save too little, as under a long prompt."""
        scene, start, size = before.scene, before.plan.cut.start, summary_size(self._trigger)
        end = min(scene.latest_cut, scene.stored)
        if scene.weight(start, end) < 2 * size:
            return 0
        self._summary = summarise(scene.history, start, end, self._summary, size)
        record = Record(UNLIMITED, summarised=end)
        record.add(SUMMARY, self._summary)
        self._plan = Plan(Cut(end), record)
        return round(record.tokens * scene.source.factor)
