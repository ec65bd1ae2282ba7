"""A run's recommendation, in one sentence."""

import math
from dataclasses import dataclass

from conversations.lab.candidates import FULL
from conversations.lab.report import Report, Row
from conversations.lab.wording import counted, less_or_more

KEEP_PERCENT = 98
LEAST_SAVING = 0.01  # Costs are estimates, so less than this is no reason to leave anything out.


@dataclass(frozen=True)
class Advice:
    sentence: str
    row: Row | None = None


def advise(report: Report, keep_percent: int = KEEP_PERCENT) -> Advice:
    """Choose the cheapest candidate that always fits the window and keeps that share of the needed facts."""
    if not report.traffic.calls:
        return Advice("There is nothing to compare: no conversation here has a reply to a user's message.")
    if not report.priced:
        return Advice("Costs cannot be compared, because the model of these conversations has no price.")
    if not report.usable:
        return Advice("Every candidate would overflow the model's window, so try smaller budgets.")
    needed = report.traffic.needed
    enough = [row for row in report.usable if 100 * (needed - row.missed) >= keep_percent * needed]
    if not enough:
        best = min(report.usable, key=lambda row: row.missed)
        opening = f"Nothing that fits the window keeps {keep_percent}%; at best, "
        return Advice(f"{opening}{_gain(report, best)}.", best)
    best = enough[0]
    if best.policy.strategy == FULL:
        return Advice(_for_full_history(report, best, keep_percent), best)
    if report.full in enough and (best.cost_change or 0) > -LEAST_SAVING:
        closest = f"no candidate that keeps {keep_percent}% of needed facts saves {LEAST_SAVING:.0%}"
        return Advice(f"Full history loses nothing, and {closest} {_over(report)}.", report.full)
    if turns := report.full.overflows:
        overflow = f", where full history would overflow the window on {counted(turns, 'turn')}"
        return Advice(f"{_gain(report, best)}{overflow}.", best)
    return Advice(f"{_gain(report, best)}.", best)


def _for_full_history(report: Report, best: Row, keep_percent: int) -> str:
    cheapest = report.usable[0]
    name = "Full history" if best.policy.cache else "Full history without cache markers"
    if cheapest is best:
        return f"{name} is the cheapest {_over(report)}, and it loses nothing."
    change = less_or_more((cheapest.cost_nanos or 0) / (best.cost_nanos or 1) - 1)
    return (
        f"{name} is the cheapest way to keep {keep_percent}% of needed facts {_over(report)}: "
        f"{cheapest.candidate} would have cost {change}, but keeps {_kept(cheapest)}."
    )


def _kept(row: Row) -> str:
    """Rounded down, so that a candidate which falls short of 98% is not said to keep 98%."""
    return f"{math.floor(round(100 * (row.facts_kept or 0), 6))}%"


def _gain(report: Report, row: Row) -> str:
    cost = f"would have cost {less_or_more(row.cost_change or 0)} than full history {_over(report)}"
    if row.facts_kept is None:
        return f"{row.candidate} {cost}, but no reply reused a fact, so what it forgets is untested"
    kept = "every needed fact" if not row.missed else f"{_kept(row)} of needed facts"
    return f"{row.candidate} keeps {kept} and {cost}"


def _over(report: Report) -> str:
    priced = report.traffic.conversations - report.full.unpriced
    if report.full.unpriced:
        return f"over the {counted(priced, 'priced conversation')}"
    return "over this conversation" if priced == 1 else f"over these {priced:,} conversations"
