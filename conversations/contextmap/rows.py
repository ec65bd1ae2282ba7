"""A row of the map: a strategy's context, or a recorded call. Both answer the same questions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from conversations.context import STRATEGIES, Context, Fate
from conversations.context.calibration import count_request
from conversations.contextmap.finding import Finder, place_in
from conversations.contextmap.forms import SENT
from conversations.lab.server_edits import DESCRIPTIONS
from conversations.lab.unseen import beyond_error
from conversations.models import Exchange, LabCandidate

ON_SERVER = "server's history"


@dataclass
class StrategyRow:
    context: Context
    cost_nanos: int | None
    is_policy: bool

    @property
    def name(self) -> str:
        return self.context.settings.strategy

    label = name

    @property
    def description(self) -> str:
        return STRATEGIES[self.name].description

    @property
    def size(self) -> str:
        settings, strategy = self.context.settings, STRATEGIES[self.name]
        if strategy.token_budget:
            return f"{settings.token_budget:,} tokens"
        counts = (
            {"turns": settings.max_turns, "messages": settings.max_messages} if strategy.max_turns else {}
        )
        return ", ".join(f"{count:,} {unit}" for unit, count in counts.items() if count)

    @property
    def tokens(self) -> int:
        return self.context.tokens

    @property
    def fates(self) -> Sequence[Fate]:
        return self.context.fates[: self.context.scene.stored]

    @property
    def request(self) -> dict[str, Any]:
        return self.context.request

    def place_of(self, has: Finder, *, was_said: bool) -> str:
        plan, is_trying = self.context.plan, self.context.scene.message is not None
        return place_in(self.request, has, [plan.turn_record, plan.record], ends_with_next=is_trying)


@dataclass
class ReplayedRow(StrategyRow):
    """A candidate as the lab replays it: with the summaries and memory that it would have made itself."""

    candidate: LabCandidate

    @property
    def name(self) -> str:
        return self.candidate.method

    label = name

    @property
    def description(self) -> str:
        return DESCRIPTIONS.get(self.name) or super().description

    @property
    def size(self) -> str:
        return (
            f"{self.candidate.policy.token_budget:,} tokens" if self.candidate.server_edit else super().size
        )


@dataclass
class RecordedRow:
    name: ClassVar = SENT
    label: ClassVar = "really sent"
    description: ClassVar = "The request that the bot made at this point."
    call: Exchange
    serials: list[int]  # Of the messages as far as the request's last, in order.
    factor: float = 1

    @property
    def tokens(self) -> int | None:
        return self.call.charge.prompt_tokens if self.call.charge else None

    @property
    def cost_nanos(self) -> int | None:
        return self.call.charge.cost_nanos if self.call.charge else None

    @cached_property
    def fates(self) -> Sequence[Fate]:
        fates: dict[int, Fate] = dict.fromkeys(self.call.serials, "sent")
        fates |= {serial: "shortened" for serial, _ in self.call.extra.get("altered", [])}
        otherwise: Fate = "sent" if self.call.has_server_history or self.call.is_cut else "dropped"
        return [fates.get(serial, otherwise) for serial in self.serials]

    @cached_property
    def request(self) -> dict[str, Any]:
        return self.call.request()

    @property
    def unseen_tokens(self) -> int:
        """How many more were billed than the recorded request holds."""
        if self.call.has_server_history or not self.tokens:
            return 0
        counted = math.ceil(count_request(self.request) * self.factor)
        return beyond_error(self.tokens - counted, counted)

    def place_of(self, has: Finder, *, was_said: bool) -> str:
        return place_in(self.request, has) or (ON_SERVER if self.call.has_server_history and was_said else "")


Row = StrategyRow | RecordedRow
