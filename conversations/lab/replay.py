"""Running a conversation call by call under a candidate, and pricing each call as the API would."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import accumulate, takewhile

from django.utils import timezone

from conversations.context import (
    STRATEGIES,
    Content,
    Context,
    Corrections,
    Settings,
    Source,
    build,
    default_factor,
    text_of,
)
from conversations.context.blocks import as_json
from conversations.lab import background
from conversations.lab.bot import SimulatedBot
from conversations.lab.cache import PromptTokens
from conversations.lab.calls import Call, calls_in
from conversations.lab.needs import Need, Needs
from conversations.lab.recorded import Recorded
from conversations.lab.server_edits import ServerEdits
from conversations.lab.unseen import Unseen
from conversations.models import Policy
from costs.pricing import PriceList, context_window

BASELINE = Settings("full", cache=True)


@dataclass(frozen=True)
class Miss:
    text: str
    kind: str
    said_at: int
    needed_at: int
    turn: int


@dataclass(frozen=True)
class Outcome:
    """One candidate's figures, as `LabResult` keeps them."""

    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    peak_tokens: int
    overflows: int
    cost_nanos: int | None
    overhead_nanos: int | None
    billed_calls_nanos: int | None
    pays_from_turn: int | None
    misses: list[Miss]


@dataclass(frozen=True)
class Actuals:
    """What really happened, as `LabReplay` keeps it."""

    calls: int
    needed: int
    is_untimed: bool
    billed_calls: int
    billed_nanos: int
    side_calls: int
    unpriced_side_calls: int
    side_nanos: int
    unseen_tokens: int
    unreplayed_calls: int
    sent_needed: int
    sent_missed: int


@dataclass(frozen=True)
class _Step:
    """One call under one candidate."""

    call: Call
    prompt: PromptTokens
    nanos: int | None
    overhead_nanos: int | None
    missed: list[Need]


class Replay:
    """One conversation, read once and then run under any number of candidates."""

    def __init__(self, source: Source, recorded: Recorded | None = None) -> None:
        self._source, self._recorded = source, recorded or Recorded()
        self._prices = PriceList.load()
        entries = source.history.entries
        fixed = "\n".join([source.system_prompt, *map(as_json, source.tools)])
        self._facts = Needs([entry.role for entry in entries], [entry.text for entry in entries], fixed)
        correct = Corrections.of(
            source.corrections
        ).apply  # A value that an operator corrected is not needed.
        self._needs = {
            call: [
                need
                for need in self._facts.of(call.reply, call.always_sent_from)
                if correct(need.text) == need.text
            ]
            for call in calls_in(source)
        }
        self.needed = sum(map(len, self._needs.values()))
        self._unseen = Unseen.of(source, self._recorded, self._needs)

    def under(self, policy: Policy, settings: Settings | None = None, server_edit: str = "") -> Outcome:
        """With `settings` in place of the policy's own, the policy still says how to summarise."""
        steps = list(self._steps(policy, settings or policy.settings(), server_edit))
        window = context_window(self._source.model) or math.inf
        overhead = _total(step.overhead_nanos for step in steps)
        cost = _total([overhead, *(step.nanos for step in steps)])
        billed = [step for step in steps if step.call.reply.start in self._recorded.cost_nanos]
        return Outcome(
            input_tokens=sum(step.prompt.tokens for step in steps),
            cache_read_tokens=sum(step.prompt.read for step in steps),
            cache_write_tokens=sum(step.prompt.written for step in steps),
            output_tokens=sum(map(self._output_tokens, self._needs)),
            peak_tokens=max((step.prompt.tokens for step in steps), default=0),
            overflows=len({step.call.turn for step in steps if step.prompt.tokens > window}),
            cost_nanos=cost,
            overhead_nanos=None if cost is None else overhead,
            billed_calls_nanos=_total(step.nanos for step in billed),
            pays_from_turn=self._pays_from_turn(steps) if cost and overhead else None,
            misses=[_miss(need, step.call) for step in steps for need in step.missed],
        )

    def actuals(self) -> Actuals:
        costs, requests = self._recorded.cost_nanos, self._recorded.sent
        billed = [costs[call.reply.start] for call in self._needs if call.reply.start in costs]
        held = [
            self._facts.is_held(need, sent.spans, sent.texts)
            for call, needs in self._needs.items()
            if (sent := requests.get(call.reply.start))
            for need in needs
        ]
        return Actuals(
            calls=len(self._needs),
            needed=self.needed,
            is_untimed=len(self._needs) > 1 and len({call.at for call in self._needs}) == 1,
            billed_calls=len(billed),
            billed_nanos=sum(billed),
            side_calls=len(side := self._recorded.side_costs),
            unpriced_side_calls=side.count(None),
            side_nanos=sum(filter(None, side)),
            unseen_tokens=sum(map(self._unseen.tokens_in, self._needs)),
            unreplayed_calls=max(self._recorded.main_charges - len(self._recorded.prompt_tokens), 0),
            sent_needed=len(held),
            sent_missed=held.count(False),
        )

    def context_at(
        self,
        policy: Policy,
        settings: Settings,
        server_edit: str,
        *,
        upto: int,
        message: Content | None = None,
    ) -> tuple[Context, int | None]:
        """The context that the replay has at that point, and the nano-dollars of its prompt."""
        bot = self._bot(policy, settings, server_edit)
        scene = build(self._source, Settings("full"), upto=upto, message=message).scene
        for call in takewhile(lambda call: call.reply.start < scene.stored, self._needs):
            bot.send(call.reply.start, call.at)
            bot.after(call)
        at = scene.time or timezone.now()
        on_top = next((tokens for call, tokens in self._unseen.on_top.items() if call.reply.start == upto), 0)
        context, prompt, _ = bot.send(upto, at, message, on_top)
        return context, self._prices.cost_of(self._source.model, prompt.usage(output_tokens=0), at)

    def finder_of(self, text: str) -> Callable[[str], bool] | None:
        """For a fact that some reply needed: whether a text has it, whole and in any spelling."""
        need = next((need for needs in self._needs.values() for need in needs if need.text == text), None)
        return (lambda searched: self._facts.is_held(need, [], [searched])) if need else None

    def _bot(self, policy: Policy, settings: Settings, server_edit: str) -> SimulatedBot:
        remembers = STRATEGIES[settings.strategy].uses_memory or settings.user_memory
        work = background.BackgroundWork(
            self._source, policy, settings, self._extractions if remembers else {}
        )
        edits = ServerEdits(self._source, server_edit, settings) if server_edit else None
        return SimulatedBot(work, settings, edits, self._unseen.in_every_call)

    def _steps(self, policy: Policy, settings: Settings, server_edit: str = "") -> Iterator[_Step]:
        bot, model = self._bot(policy, settings, server_edit), self._source.model
        for call, needs in self._needs.items():
            context, prompt, compaction = bot.send(
                call.reply.start, call.at, uncached=self._unseen.on_top.get(call, 0)
            )
            missed = [
                need
                for need in needs
                if not self._facts.is_held(need, _spans(context), _written_texts(context))
            ]
            overhead = [self._cost_of_overhead(policy, each, call.at) for each in bot.after(call)]
            if compaction:
                overhead.append(self._prices.cost_of(model, compaction, call.at))
            nanos = self._prices.cost_of(model, prompt.usage(self._output_tokens(call)), call.at)
            yield _Step(call, prompt, nanos, _total(overhead), missed)

    @cached_property
    def _extractions(self) -> dict[Call, background.Extraction]:
        return background.extractions(self._source.history, list(self._needs))

    @cached_property
    def _baseline(self) -> list[int]:
        """What cached full history has cost in all, after each call."""
        return _running_costs(self._steps(Policy(), BASELINE))

    def _pays_from_turn(self, steps: Sequence[_Step]) -> int | None:
        """The turn from which the candidate's total stays below that of full history."""
        turn = None
        for step, spent, baseline in zip(steps, _running_costs(steps), self._baseline, strict=True):
            turn = (turn or step.call.turn) if spent < baseline else None
        return turn

    def _output_tokens(self, call: Call) -> int:
        """The billed count if there is one, since it has the thinking that a transcript may lack."""
        return self._recorded.output_tokens.get(call.reply.start, call.output_tokens)

    def _cost_of_overhead(self, policy: Policy, model_call: background.ModelCall, at: datetime) -> int | None:
        factor = default_factor(policy.effective_summary_model)
        usage = {kind: math.ceil(tokens * factor) for kind, tokens in model_call._asdict().items()}
        return self._prices.cost_of(policy.effective_summary_model, usage, at)


def _spans(context: Context) -> Iterator[range]:
    """The stored messages that a context holds whole."""
    scene, cut = context.scene, context.plan.cut
    yield range(max(cut.start, cut.whole_from), scene.stored)
    unshortened = (
        at for at in reversed(range(cut.start, cut.whole_from)) if not scene.shortenable(at, at + 1)
    )
    for positions in (context.sent_before_cut, context.plan.turn_record.quoted, unshortened):
        yield from (range(at, at + 1) for at in positions)


def _written_texts(context: Context) -> Iterator[str]:
    """What a strategy wrote itself: its records, and what it left of shortened tool results."""
    scene, plan = context.scene, context.plan
    yield plan.record.text
    yield plan.turn_record.text
    for at in range(plan.cut.start, plan.cut.whole_from):
        if scene.shortenable(at, at + 1):
            yield text_of(scene.entry(at).short_content)


def _miss(need: Need, call: Call) -> Miss:
    return Miss(
        text=need.text, kind=need.kind, said_at=need.said_at, needed_at=call.reply.start, turn=call.turn
    )


def _running_costs(steps: Iterable[_Step]) -> list[int]:
    return list(accumulate((step.nanos or 0) + (step.overhead_nanos or 0) for step in steps))


def _total(costs: Iterable[int | None]) -> int | None:
    """Unknown if any part is: the rest would pass for the whole."""
    parts = list(costs)
    return None if None in parts else sum(filter(None, parts))
