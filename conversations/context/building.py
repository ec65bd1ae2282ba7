"""Building a context: the one function behind the preview, the API, the assistant and the lab."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from conversations.context.betas import betas_of
from conversations.context.blocks import Content
from conversations.context.caching import Caching
from conversations.context.history import Entry
from conversations.context.pauses import Lifetime
from conversations.context.plan import Plan
from conversations.context.record import CORRECTIONS, Record
from conversations.context.rendering import Request, render
from conversations.context.scene import UNLIMITED, Cut, Scene
from conversations.context.source import Settings, Source
from conversations.context.strategies import STRATEGIES, hybrid
from conversations.context.strategies.record_inputs import RecordInputs
from conversations.context.tokens import binds_thinking
from conversations.context.tools import foreign_tools
from conversations.context.user_memory import with_user_memory

Fate = Literal["sent", "shortened", "summarised", "recalled", "dropped"]


@dataclass(frozen=True)
class Context:
    scene: Scene
    plan: Plan
    upto: int
    keeps_thinking: bool = False  # That of earlier turns.
    lifetime: Lifetime | None = None  # Of the cache entry for the messages, if there is one.
    lifetime_reason: str = ""

    @property
    def settings(self) -> Settings:
        """With the strategy's defaults filled in."""
        return self.scene.settings

    @cached_property
    def tokens(self) -> int:
        """An estimate of the prompt as the model counts it."""
        return self.tokens_upto(self.scene.length, with_turn_record=True)

    @property
    def over_budget(self) -> bool:
        return self.settings.token_budget is not None and self.tokens > self.settings.token_budget

    @property
    def unsent_operator_text(self) -> list[str]:
        """The corrections, facts and sentences of the summary that the budget had no room for."""
        return self.plan.record.unsent_operator_text

    @property
    def is_truncated(self) -> bool:
        cut = self.plan.cut
        return cut.start > 0 or self.scene.shortenable(0, cut.whole_from) > 0

    @cached_property
    def request(self) -> Request:
        return render(self.scene, self.plan, keep_thinking=self.keeps_thinking, lifetime=self.lifetime)

    @property
    def reasons(self) -> list[str]:
        """Why it is as it is, wherever the engine had a choice."""
        reasons = [*self.plan.reasons, self.lifetime_reason]
        if left_out := foreign_tools(self.scene.source.tools):
            reasons.append(f"Claude cannot run {', '.join(left_out)}, so the request goes without.")
        return list(filter(None, reasons))

    @property
    def betas(self) -> list[str]:
        """Those that the request needs. They are in its `extra_headers` too."""
        return betas_of(self.request)

    @cached_property
    def fates(self) -> list[Fate]:
        """One for each of the stored messages that the context was built from."""
        scene, plan, cut = self.scene, self.plan, self.plan.cut
        fates: list[Fate] = ["dropped"] * (self.upto + 1)
        summarised = max(min(plan.record.summarised, cut.start), scene.first)
        fates[:summarised] = ["summarised"] * summarised
        for position in range(cut.start, scene.stored):
            is_short = position < cut.whole_from and scene.shortenable(position, position + 1)
            fates[position] = "shortened" if is_short else "sent"
        for position in plan.turn_record.quoted:
            fates[position] = "recalled"
        for position in [*plan.record.quoted, *self.sent_before_cut]:
            fates[position] = "sent"
        return fates[: self.upto]

    @property
    def sent_before_cut(self) -> list[int]:
        """The messages that are sent as they are, though they come before the cut."""
        return [*self.scene.compacted, *([self.scene.question] if self.plan.cut.with_question else [])]

    def record_within(self, tokens: int) -> str:
        """The record of what the cut leaves out, in about so many tokens, whatever the budget has left."""
        room = math.floor(tokens / self.scene.source.factor)
        scene, corrections = self.scene.reserving(self.scene.room - room), Record(room)
        corrections.add_operator_lines(CORRECTIONS, scene.corrections.lines)
        strategy = STRATEGIES[self.settings.strategy]
        if not (strategy.uses_summary or strategy.uses_memory):
            return corrections.text
        record = hybrid.record(scene, RecordInputs.of(scene), self.plan.cut, room - corrections.tokens)
        return record.after(corrections).text

    def tokens_upto(self, stop: int, *, with_turn_record: bool = False) -> int:
        """Of the prompt as far as the message at `stop`, without it."""
        scene, plan = self.scene, self.plan
        size = scene.fixed_tokens + plan.record.tokens + scene.size(plan.cut, stop)
        if self.keeps_thinking:
            size += scene.thinking(plan.cut.start, min(scene.question, stop))
        return math.ceil((size + (plan.turn_record.tokens if with_turn_record else 0)) * scene.source.factor)


def build(
    source: Source, settings: Settings, *, upto: int | None = None, message: Content | None = None
) -> Context:
    """The context for `message`, or else the last user message, from the first `upto` stored messages.

    With `upto`, the call is made at the time of the last message used. Nothing written after it is sent.
    """
    entries, now = source.history.entries, source.now if upto is None else None
    upto = stored = len(entries) if upto is None else min(upto, len(entries))
    source = source.as_of(upto)
    while message is None and stored and entries[stored - 1].role != "user":
        stored -= 1
    settings = with_defaults(settings)
    scene = Scene(source, settings, stored, None if message is None else Entry.of("user", message, now))
    context = _in_its_turn(scene, upto) or _context(scene, upto)
    if not settings.cache:
        return context
    caching = Caching(scene)
    return replace(context, lifetime=caching.lifetime, lifetime_reason=caching.reason)


def _in_its_turn(scene: Scene, upto: int) -> Context | None:
    """This turn's thinking must go back unchanged, and it is bound to the prefix that the turn began with."""
    if not scene.thinking(scene.turn_start(1), scene.length):
        return None
    context = replace(_context(scene.at(min(scene.question + 1, scene.stored)), upto), scene=scene)
    return None if context.over_budget else context


def _context(scene: Scene, upto: int) -> Context:
    plan = with_user_memory(scene, _plan)
    return Context(scene, plan, upto, _keeps_thinking(scene, plan))


def _keeps_thinking(scene: Scene, plan: Plan) -> bool:
    """Earlier turns keep theirs only if nothing before it has changed, and there is room."""
    changed = plan.cut.start > scene.first or scene.shortenable(0, plan.cut.whole_from)
    if changed or plan.record.tokens or plan.turn_record.tokens:
        return False
    if binds_thinking(scene.source.model) and _was_altered(scene):
        return False
    return scene.full_size <= scene.room or scene.settings.strategy == "full"


def _was_altered(scene: Scene) -> bool:
    """Whether an earlier request was more or less than the history, though this one is not."""
    source = scene.source
    if source.first_altered_reply is not None and source.first_altered_reply < scene.stored:
        return True
    settings = scene.settings
    sends_all_memory = settings.strategy == "memory" or (
        STRATEGIES[settings.strategy].uses_memory and not settings.cache
    )
    return settings.user_memory or (
        sends_all_memory
        and any(item.position < (item.ended_at or 0) < scene.stored for item in source.memory)
    )


def _plan(scene: Scene) -> Plan:
    """The strategy's plan. Operators' corrections go first, whatever the strategy."""
    strategy = STRATEGIES[scene.settings.strategy]
    if not scene.corrections.lines:
        return strategy.plan(scene)
    room = UNLIMITED if scene.settings.strategy == "full" else scene.room - scene.size(Cut(scene.latest_cut))
    corrections = Record(room)
    corrections.add_operator_lines(CORRECTIONS, scene.corrections.lines)
    plan = strategy.plan(scene.reserving(corrections.tokens))
    return replace(plan, record=plan.record.after(corrections))


def with_defaults(settings: Settings) -> Settings:
    strategy = STRATEGIES[settings.strategy]
    turns = settings.max_turns or (None if settings.max_messages else strategy.max_turns)
    return replace(
        settings,
        token_budget=settings.token_budget or strategy.token_budget,
        max_turns=turns,
        cache=strategy.cache if settings.cache is None else settings.cache,
        cache_ttl=settings.cache_ttl or strategy.cache_ttl,
    )
