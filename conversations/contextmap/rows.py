"""A row of the map: a strategy's context, or a recorded call. Both answer the same questions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from conversations.context import STRATEGIES, Content, Context, Fate, text_of
from conversations.contextmap.forms import SENT
from conversations.models import Exchange
from conversations.search.folding import fold

IN_MESSAGES, IN_SYSTEM = "messages", "system prompt"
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

    def place_of(self, phrase: str, match_positions: Iterable[int]) -> str:
        """Where its request holds a phrase that the messages `match_positions` hold. Empty if it does not."""
        scene, plan, fates = self.context.scene, self.context.plan, self.fates
        for at in match_positions:
            is_whole = fates[at] == "sent" and at not in plan.record.quoted
            if is_whole or (fates[at] == "shortened" and _holds([scene.entry(at).short_content], phrase)):
                return IN_MESSAGES
        for title, lines in [*plan.turn_record.sections.items(), *plan.record.sections.items()]:
            if _holds(lines, phrase):
                return title.lower()
        return IN_SYSTEM if _holds([scene.source.system_prompt], phrase) else ""


@dataclass
class RecordedRow:
    name: ClassVar = SENT
    label: ClassVar = "really sent"
    description: ClassVar = "The request that the bot made at this point."
    call: Exchange
    serials: list[int]  # Of the messages as far as the request's last, in order.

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

    def place_of(self, phrase: str, match_positions: Iterable[int]) -> str:
        if _holds([message["content"] for message in self.request["messages"]], phrase):
            return IN_MESSAGES
        if _holds([self.request.get("system", "")], phrase):
            return IN_SYSTEM
        return ON_SERVER if self.call.has_server_history and list(match_positions) else ""


Row = StrategyRow | RecordedRow


def _holds(contents: Iterable[Content], phrase: str) -> bool:
    wanted = fold(phrase)
    return any(wanted in fold(text_of(content)) for content in contents)
