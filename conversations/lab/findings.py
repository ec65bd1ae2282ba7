"""The details of a run's advice: what it would save, why, and how far to trust it."""

from collections.abc import Iterator

from conversations.context import STRATEGIES
from conversations.lab.advice import LEAST_SAVING
from conversations.lab.report import Report, Row
from conversations.lab.turn_costs import budget_for
from conversations.lab.wording import counted, less_or_more
from ctxkit.templatetags.kit import percent, usd

FEW_FACTS = 30
NOTABLE = 0.05


def savings(report: Report, advised: Row) -> Iterator[str]:
    traffic, default = report.traffic, report.default
    if traffic.billed_nanos and advised.billed_calls_nanos is not None and not advised.unpriced:
        calls = "these calls"
        if traffic.is_partly_billed:
            calls = f"the {counted(traffic.billed_calls, 'call')} with a recorded charge"
        change = less_or_more(advised.billed_calls_nanos / traffic.billed_nanos - 1)
        yield f"It comes to {change} than the {usd(traffic.billed_nanos)} that you were billed for {calls}."
    if default and default.cost_nanos and advised.cost_nanos not in (None, default.cost_nanos):
        change = less_or_more((advised.cost_nanos or 0) / default.cost_nanos - 1)
        yield f"It costs {change} than your default policy."
    if advised.missed:
        conversations = counted(traffic.conversations, "conversation")
        yield f"It misses a fact in {advised.with_misses:,} of {conversations}."
    yield from _against_the_api(report, advised)
    yield from _fewer_tokens_higher_cost(report)
    yield from _larger_budget(report)


def _against_the_api(report: Report, advised: Row) -> Iterator[str]:
    """The cheapest of the API's own features that keeps as much, or else the one that keeps most."""
    best = min(report.of_the_api, key=lambda row: max(row.missed, advised.missed), default=None)
    if best and advised.cost_nanos:
        change = less_or_more((best.cost_nanos or 0) / advised.cost_nanos - 1)
        yield (
            f"The best of the API's own options, {best.candidate}, costs {change} than that "
            f"and misses {counted(best.missed, 'fact')}."
        )


def _fewer_tokens_higher_cost(report: Report) -> Iterator[str]:
    """The candidate that cuts the most tokens and still costs more than full history."""
    full = report.full
    costlier = [
        row
        for row in report.priced
        if row.policy.cache and not row.candidate.server_edit and (row.cost_change or 0) >= NOTABLE
    ]
    row = min(costlier, key=lambda row: row.input_tokens, default=full)
    fewer = 1 - row.input_tokens / full.input_tokens
    if fewer >= NOTABLE and (row.cached_share or 0) < (full.cached_share or 0):
        yield (
            f"Fewer tokens, larger bill: {row.candidate} sends {fewer:.0%} fewer than full history and costs "
            f"{less_or_more(row.cost_change or 0)}. It reads {percent(row.cached_share)} of them from the "
            f"prompt cache, against {percent(full.cached_share)}."
        )


def _larger_budget(report: Report) -> Iterator[str]:
    """The default policy, or else `auto`, where its cuts cost more than they save."""
    full = report.full
    dearer = [
        row
        for row in report.usable
        if (row.is_default or row.policy.strategy == "auto")
        and row.policy.cache
        and STRATEGIES[row.policy.strategy].token_budget
        and (row.policy.token_budget or 0) < full.peak_tokens
        and row.cache_write_tokens > full.cache_write_tokens
        and (row.cost_change or 0) >= LEAST_SAVING
    ]
    if dearer and not full.overflows:
        row = max(dearer, key=lambda row: row.is_default)
        yield (
            f"A larger budget would be cheaper: {row.candidate} costs {less_or_more(row.cost_change or 0)} "
            "than full history, since each cut writes the cached prompt again. "
            f"At {budget_for(full.peak_tokens):,} tokens, none of these conversations would be cut."
        )


def caveats(report: Report) -> Iterator[str]:
    traffic = report.traffic
    if traffic.side_calls:
        yield (
            f"Costs and savings are those of the main thread. The bill also holds "
            f"{counted(traffic.side_calls, 'side call')}, which no strategy changes."
        )
    if traffic.unseen_tokens:
        yield (
            f"About {traffic.unseen_tokens:,} prompt tokens were billed that no recorded request holds, as "
            "when a system prompt, tools or search results are not recorded. Every candidate's cost counts "
            "them, and no token budget does."
        )
    if traffic.unreplayed_calls:
        yield (
            f"No figure here holds {counted(traffic.unreplayed_calls, 'charged call')} whose reply was "
            "replaced or never recorded."
        )
    if 0 < traffic.needed < FEW_FACTS:
        yield (
            f"The replies reused only {counted(traffic.needed, 'fact')}, which is little to go on. "
            "Replay more conversations, or add probes."
        )
    if traffic.forgot:
        yield (
            f"Your bot forgot a fact in {counted(traffic.forgot, 'conversation')} here. A reply cannot reuse "
            "what it was not sent, so no score counts those, and short contexts look better than they are."
        )
    if traffic.untimed:
        yield (
            f"{counted(traffic.untimed, 'conversation')} came without message times, so the cache never "
            "expires there. Pauses of over five minutes would make long contexts cost more than they look."
        )
