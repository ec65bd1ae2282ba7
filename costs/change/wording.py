"""A change in spend, in words."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from django.template.defaultfilters import pluralize
from django.utils import timezone

from costs.change import causes
from costs.change.comparison import SpendChange, Workload
from costs.change.effects import Effect
from costs.models.charge import MAIN_AGENT
from costs.reports.spend import Sums, added
from ctxkit import money
from ctxkit.templatetags.kit import percent

# The heading of each effect, and what it is called when it adds and when it saves.
NAMES = {
    Effect.CALLS: ("Calls", "more calls", "fewer calls"),
    Effect.MODELS: ("Models", "dearer models", "cheaper models"),
    Effect.PROMPT_SIZE: ("Prompt size", "longer prompts", "shorter prompts"),
    Effect.OUTPUT_SIZE: ("Reply size", "longer replies", "shorter replies"),
    Effect.CACHING: ("Caching", "lost caching", "better caching"),
    Effect.OTHER: ("Other", "prices and other costs", "prices and other costs"),
}
MOST = 2 / 3  # The share of an amount from which one part stands for it.


class Part(NamedTuple):
    """An effect, narrowed to the app or agent that has most of it."""

    nanos: int
    name: str
    detail: str


def sentence(change: SpendChange) -> str:
    """One sentence to forward, followed by any reason to read its figures with care."""
    return " ".join([headline(change), *caveats(change)])


def headline(change: SpendChange) -> str:
    difference, new = change.difference, change.new
    if not (change.old.calls or new.calls):
        return "Neither period has any calls."
    opening = f"{'Up' if difference > 0 else 'Down'} {_usd(difference)}"
    if not (change.old.calls and new.calls) and difference:
        return f"{opening}, as the {'baseline' if new.calls else 'period'} has no calls."
    direction = -1 if difference < 0 else 1
    ranked = sorted(Effect, key=lambda effect: -direction * change.effects[effect])
    if not change.effects[ranked[0]]:
        return (
            f"Unchanged at {_usd(new.cost_nanos)}." if new.known_nanos is not None else "No call has a price."
        )
    first, second, against = (_part(change, effect) for effect in (ranked[0], ranked[1], ranked[-1]))
    if _usd(first.nanos) == _usd(difference):
        return f"{opening}, all of it {first.name}{first.detail}."
    if abs(first.nanos) > abs(difference):
        opening = opening if difference else f"Unchanged at {_usd(new.cost_nanos)}"
        offset = f", and {against.name} {_verb(against)}" if direction * against.nanos < 0 else ""
        is_worth_saying = abs(against.nanos) > (1 - MOST) * abs(first.nanos) / 2
        return f"{opening}: {first.name} {_verb(first)}{first.detail}{offset if is_worth_saying else ''}."
    more = ""
    if abs(first.nanos) < MOST * abs(difference) and direction * second.nanos > 0:
        more = f", and {_usd(second.nanos)} is {second.name}"
    return f"{opening}, of which {_usd(first.nanos)} is {first.name}{first.detail}{more}."


def caveats(change: SpendChange) -> list[str]:
    before, after, found = change.before, change.after, []
    if unpriced := change.old.unpriced_calls + change.new.unpriced_calls:
        found.append(f"The figures lack {unpriced:,} call{pluralize(unpriced)} with no price.")
    days, baseline_days = ((each.last - each.first).days + 1 for each in (after, before))
    if days != baseline_days:
        found.append(f"The period has {days:,} day{pluralize(days)} and the baseline {baseline_days:,}.")
    if max(after.last, before.last) >= timezone.localdate():
        found.append("Today is not over.")
    return found


def name_of(effect: Effect, nanos: int) -> str:
    heading, adding, saving = NAMES[effect]
    return (adding if nanos > 0 else saving) if nanos else heading


def evidence(effect: Effect, workload: Workload) -> str:
    """The figure that moved, before and after."""
    old, new = added(workload.before.values()), added(workload.after.values())
    match effect:
        case Effect.CALLS:
            return f"{old.calls:,} → {new.calls:,} calls"
        case Effect.MODELS:
            model, was, now = _model_shifts(workload)[-1]
            return f"{model}: {percent(was)} → {percent(now)} of calls"
        case Effect.PROMPT_SIZE:
            return (
                f"{old.prompt_tokens / old.calls:,.0f} → {new.prompt_tokens / new.calls:,.0f} tokens a call"
            )
        case Effect.OUTPUT_SIZE:
            return (
                f"{old.output_tokens / old.calls:,.0f} → {new.output_tokens / new.calls:,.0f} tokens a reply"
            )
        case Effect.CACHING:
            return f"{percent(old.cached_share)} → {percent(new.cached_share)} read from the cache"
    return _other(old, new, workload.effects[effect])


def moment(at: datetime) -> str:
    """The weekday for a time in the past week, and otherwise the date."""
    local, today = timezone.localtime(at), timezone.localdate()
    if 0 <= (today - local.date()).days < 7:
        return f"{local:%A %H:%M}"
    return f"{local:%b} {local.day}{'' if local.year == today.year else f', {local.year}'} at {local:%H:%M}"


def _part(change: SpendChange, effect: Effect) -> Part:
    whole = change.effects[effect]
    name, by_app = name_of(effect, whole), Counter[str]()
    if not whole:
        return Part(0, name, "")
    for each in change.workloads:
        by_app[each.app] += each.effects[effect]
    app = max(by_app, key=lambda app: by_app[app] / whole)
    if by_app[app] / whole < MOST:
        return Part(whole, f"{name} in {sum(nanos * whole > 0 for nanos in by_app.values())} apps", "")
    leader = change.of(app).behind(effect)[0]
    is_one_agent = leader.effects[effect] / by_app[app] >= MOST
    nanos, place = by_app[app], app
    if is_one_agent and leader.agent != MAIN_AGENT:
        nanos, place = (
            leader.effects[effect],
            f"{app}'s agent {leader.agent}" if app else f"the agent {leader.agent}",
        )
    elif not app and len(by_app) > 1:
        place = "calls that name no app"
    detail = _detail(change, effect, leader) if is_one_agent else ""
    return Part(nanos, f"{name} in {place}" if place else name, detail)


def _detail(change: SpendChange, effect: Effect, workload: Workload) -> str:
    if cause := causes.find(change, effect, workload):
        return f" since {moment(cause.since)}, when {cause.event}" if cause.since else f", as {cause.event}"
    if effect is Effect.MODELS:
        shifts = _model_shifts(workload)
        return f", as calls moved from {shifts[0][0]} to {shifts[-1][0]}"
    return f" ({evidence(effect, workload).replace('→', 'to')})"


def _model_shifts(workload: Workload) -> list[tuple[str, float, float]]:
    """Each model's share of the calls, before and after, from the one that lost most to the one that won."""
    periods = workload.before, workload.after
    totals = [sum(sums.calls for sums in period.values()) for period in periods]

    def share(model: str, at: int) -> float:
        return periods[at][model].calls / totals[at] if model in periods[at] else 0

    shifts = [(model, share(model, 0), share(model, 1)) for model in sorted({*periods[0], *periods[1]})]
    return sorted(shifts, key=lambda shift: shift[2] - shift[1])


def _other(old: Sums, new: Sums, nanos: int) -> str:
    if old.unpriced_calls or new.unpriced_calls:
        return f"{old.unpriced_calls:,} → {new.unpriced_calls:,} calls with no price"
    if (new.search_nanos - old.search_nanos * new.calls / old.calls) / nanos >= MOST:
        return f"{_usd(old.search_nanos)} → {_usd(new.search_nanos)} for searches"
    return f"{'higher' if nanos > 0 else 'lower'} rates for the same models"


def _verb(part: Part) -> str:
    return f"{'added' if part.nanos > 0 else 'saved'} {_usd(part.nanos)}"


def _usd(nanos: int) -> str:
    return money.display(abs(nanos))
