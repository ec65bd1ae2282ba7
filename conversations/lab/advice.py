"""The one sentence that a run comes to."""

from dataclasses import dataclass

from conversations.lab.report import Report, Row
from ctxkit.templatetags.kit import percent

KEEP_PERCENT = 98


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
    if best is report.full:
        return Advice(_for_full_history(report, keep_percent), best)
    if turns := report.full.overflows:
        overflow = f", where full history would overflow the window on {_counted(turns, 'turn')}"
        return Advice(f"{_gain(report, best)}{overflow}.", best)
    return Advice(f"{_gain(report, best)}.", best)


def _for_full_history(report: Report, keep_percent: int) -> str:
    cheapest = report.usable[0]
    if cheapest is report.full:
        return (
            f"Full history is the cheapest {_over(report)}, and it loses nothing: keep the prompt cache on."
        )
    return (
        f"Full history is the cheapest way to keep {keep_percent}% of needed facts {_over(report)}: "
        f"{cheapest.candidate.name} would have cost {_change(cheapest)}, "
        f"but keeps only {percent(cheapest.facts_kept)}."
    )


def _gain(report: Report, row: Row) -> str:
    cost = f"would have cost {_change(row)} than full history {_over(report)}"
    if row.facts_kept is None:
        return f"{row.candidate.name} {cost}, but no reply reused a fact, so what it forgets is untested"
    kept = "every needed fact" if not row.missed else f"{percent(row.facts_kept)} of needed facts"
    return f"{row.candidate.name} keeps {kept.replace('>', 'over ')} and {cost}"


def _change(row: Row) -> str:
    change = row.cost_change or 0
    if not change:
        return "no more"
    size = "under 1%" if abs(change) < 0.01 else f"{abs(change):.0%}"
    return f"{size} {'less' if change < 0 else 'more'}"


def _over(report: Report) -> str:
    priced = report.traffic.conversations - report.full.unpriced
    if report.full.unpriced:
        return f"over the {_counted(priced, 'priced conversation')}"
    return "over this conversation" if priced == 1 else f"over these {priced:,} conversations"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
