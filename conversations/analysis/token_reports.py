"""Where the tokens go: in a period from the totals, and in one call from its request."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from django.db.models import Sum

from conversations.analysis import findings, token_parts
from conversations.analysis.outlines import Part
from conversations.analysis.stored_calls import Reader
from conversations.models import PartTotal, ToolTotal, VersionTotal
from costs.reports.selection import Selection

LEAST_CALLS = 20  # That sent a tool, before its going unused says anything.
ALWAYS = 0.95


class PartShare(NamedTuple):
    part: str
    tokens: int
    nanos: int

    @property
    def label(self) -> str:
        return token_parts.LABELS[Part(self.part)]


@dataclass(frozen=True)
class ToolShare:
    app: str
    agent: str
    name: str
    calls: int  # That sent its definition.
    uses: int
    earlier_uses: int
    tokens: int
    nanos: int
    agents_calls: int

    @property
    def is_always_sent(self) -> bool:
        return self.calls >= ALWAYS * self.agents_calls

    @property
    def is_unused(self) -> bool:
        return not (self.uses or self.earlier_uses)

    @property
    def is_never_used(self) -> bool:
        return self.is_unused and self.calls >= LEAST_CALLS

    @property
    def tokens_a_call(self) -> float:
        return self.tokens / self.calls


def parts(selection: Selection) -> list[PartShare]:
    sums = findings.totals(PartTotal, selection).values_list("part").annotate(Sum("tokens"), Sum("nanos"))
    return _in_order(PartShare(part, int(tokens), int(nanos)) for part, tokens, nanos in sums)


def tools(selection: Selection) -> list[ToolShare]:
    """Each agent's tools: those that it never uses first, and then the dearest."""
    owner = ["version__app", "version__agent"]
    billed = findings.totals(VersionTotal, selection).values_list(*owner).annotate(Sum("billed_calls"))
    calls = {(app, agent): int(count) for app, agent, count in billed}
    rows = findings.totals(ToolTotal, selection).values_list(*owner, "name")
    found = [
        ToolShare(app, agent, name, *map(int, sums), agents_calls=calls.get((app, agent), 0))  # type: ignore[misc]
        for app, agent, name, *sums in rows.annotate(*(Sum(each) for each in ToolTotal.SUMS))
    ]
    return sorted(found, key=lambda tool: (not tool.is_never_used, -tool.nanos, -tool.tokens, tool.name))


def of_call(exchange_id: int) -> tuple[list[PartShare], list[ToolShare]]:
    """Empty for a call that failed, or came without its request."""
    if (call := Reader().calls([exchange_id]).get(exchange_id)) is None:
        return [], []
    split = token_parts.split(call)
    names = {token_parts.name_digest(tool.name): tool.name for tool in call.outline.tools.units}
    sent = [
        ToolShare(call.app, call.agent, names[digest], 1, *sums, agents_calls=1)  # type: ignore[misc]
        for digest, *sums in token_parts.unpack_tools(token_parts.pack_tools(call), split)
    ]
    shares = _in_order(PartShare(part, *sizes) for part, sizes in split.items())
    return shares, sorted(sent, key=lambda tool: -tool.tokens)


def _in_order(shares: Iterable[PartShare]) -> list[PartShare]:
    order = list(token_parts.LABELS)
    return sorted(shares, key=lambda share: order.index(Part(share.part)))
