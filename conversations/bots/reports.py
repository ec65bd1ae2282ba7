"""The rows of the Apps pages. They come from the daily totals, and from each agent's newest call."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Literal

from django.db.models import Count, OuterRef, Q, Subquery, Sum

from conversations.arrivals import reports as arrivals
from conversations.models import Agent, App, Arrival, Conversation, Exchange, Rollout
from conversations.models.app import usage_only_apps
from costs.models import DailyTotal
from costs.models.charge import MAIN_AGENT, Purpose
from costs.reports.selection import Selection

_SUMS = [Sum("calls"), Sum("unpriced_calls"), Sum("cost_nanos")]


@dataclass
class Spend:
    calls: int = 0
    unpriced_calls: int = 0
    cost_nanos: int = 0
    models: set[str] = field(default_factory=set)

    def add(self, model: str, calls: int, unpriced_calls: int, cost_nanos: int) -> None:
        self.calls += calls
        self.unpriced_calls += unpriced_calls
        self.cost_nanos += cost_nanos
        self.models |= {model} if calls else set()

    @property
    def known_nanos(self) -> int | None:
        return None if self.calls and self.calls == self.unpriced_calls else self.cost_nanos


@dataclass
class AppRow:
    name: str
    conversations: int = 0
    agents: int = 0
    last_day: date | None = None
    rollout: Rollout | None = None  # Unless every session is only observed.
    spend: Spend = field(default_factory=Spend)
    side: Spend = field(default_factory=Spend)

    @property
    def keeps_usage_only(self) -> bool:
        return self.name in usage_only_apps


@dataclass
class AgentRow:
    agent: Agent
    newest: Exchange | None
    spend: Spend  # What is charged under its name. Calls of the main thread are not.
    url: str
    shares_name: bool = False

    @property
    def source(self) -> Literal["marked", "labelled", "inferred"]:
        if self.agent.role:
            return "marked"
        is_labelled = self.newest.label is not None if self.newest else bool(self.agent.label)
        return "labelled" if is_labelled else "inferred"

    @property
    def role(self) -> str:
        """Empty while nothing speaks for either."""
        if self.source == "labelled":
            return Agent.Role.MAIN if self.newest and self.newest.label else Agent.Role.SIDE
        if (known := self.agent.role or self.agent.learnt_role) or self.newest is None:
            return known
        return Agent.Role.MAIN if self.newest.is_main else Agent.Role.SIDE

    @property
    def models(self) -> list[str]:
        newest = [self.newest.model] if self.newest and self.newest.model else []
        return sorted(self.spend.models) or newest


def exists(app: str) -> bool:
    found = (model.objects.filter(app=app).exists() for model in (Agent, Conversation, DailyTotal, Arrival))
    return any(found) or App.objects.filter(name=app).exists()


def app_rows(selection: Selection) -> list[AppRow]:
    """Every app that has a charge, a conversation, an agent or settings, or has just sent something.

    The most expensive is first.
    """
    days = DailyTotal.objects.values_list("app", "day").annotate(count=Sum("calls")).filter(count__gt=0)
    last_days = {app: day for app, day, _ in days.order_by("day")}
    conversations, agents = (
        dict(model.objects.values_list("app").annotate(count=Count("*"))) for model in (Conversation, Agent)
    )
    others = arrivals.last_day().values_list("app").union(App.objects.values_list("name"))
    rows = {
        app: AppRow(app, conversations.get(app, 0), agents.get(app, 0), last_days.get(app))
        for app in {*last_days, *conversations, *agents, *(name for (name,) in others)}
    }
    for rollout in Rollout.objects.current():
        if rollout.can_roll_back and (row := rows.get(rollout.app)):
            row.rollout = rollout
    totals = selection.totals().values_list("app", "agent", "purpose", "model").annotate(*_SUMS)
    for app, agent, purpose, *amounts in totals:
        if row := rows.get(app):
            row.spend.add(*amounts)
            if agent != MAIN_AGENT and purpose == Purpose.CHAT:
                row.side.add(*amounts)
    return sorted(rows.values(), key=lambda row: (-row.spend.cost_nanos, row.name))


class AppReport:
    """One app's spend, by the name that it is charged under."""

    def __init__(self, selection: Selection) -> None:
        self.selection, self.total = selection, Spend()
        self._by_name: dict[str, Spend] = defaultdict(Spend)
        for name, *amounts in selection.totals().values_list("agent", "model").annotate(*_SUMS):
            self._by_name[name].add(*amounts)
            self.total.add(*amounts)
        self._agents = Agent.objects.filter(app=selection.app or "")
        self._ids: dict[str, list[int]] = defaultdict(list)
        for pk, name in self._agents.order_by("pk").values_list("pk", "name"):
            self._ids[name].append(pk)

    @property
    def main(self) -> tuple[Spend, str]:
        return self._by_name[MAIN_AGENT], self._url(MAIN_AGENT)

    @property
    def others(self) -> list[tuple[str, Spend, str]]:
        """Spend under names that no agent has, such as that of ctxadmin's own calls."""
        names = sorted(self._by_name.keys() - self._ids.keys() - {MAIN_AGENT})
        return [(name, self._by_name[name], self._url(name)) for name in names if self._by_name[name].calls]

    @property
    def agent_ids(self) -> list[int]:
        """Those known to be main first, and then the most expensive."""
        is_main = Q(role=Agent.Role.MAIN) | Q(role="", learnt_role=Agent.Role.MAIN)
        main = set(self._agents.filter(is_main).values_list("pk", flat=True))
        ranks = {
            pk: (pk not in main, -self._by_name[name].cost_nanos, name, pk)
            for name, pks in self._ids.items()
            for pk in pks
        }
        return sorted(ranks, key=ranks.__getitem__)

    def rows(self, agent_ids: Sequence[int]) -> list[AgentRow]:
        newest_id = Subquery(Exchange.objects.filter(agent=OuterRef("pk")).order_by("-pk").values("pk")[:1])
        chosen = self._agents.filter(pk__in=agent_ids)
        calls = Exchange.objects.filter(pk__in=chosen.annotate(call=newest_id).values("call"))
        shown = calls.only("conversation", "agent", "is_main", "label", "model", "created_at")
        newest = {call.agent_id: call for call in shown}
        agents = {agent.pk: agent for agent in chosen.defer("word_pairs", "segments")}
        return [
            AgentRow(
                agent,
                newest.get(agent.pk),
                self._by_name[agent.name],
                self._url(agent.name),
                shares_name=len(self._ids[agent.name]) > 1,
            )
            for agent in filter(None, map(agents.get, agent_ids))
        ]

    def _url(self, name: str) -> str:
        return replace(self.selection, agent=name).url
