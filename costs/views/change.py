"""Why spend changed, and what is behind each part of it."""

from typing import NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from costs import change
from costs.change import Cause, Effect, SpendChange, causes, users, waterfall, wording
from costs.change.comparison import Workload
from costs.forms.filters import ChangeForm
from costs.reports.selection import MAX_DAYS, Selection
from costs.views.shared import filtered_by

LISTED = 5
LEAST_SHARE = 0.01  # Of the largest effect of any agent. Smaller ones are only added up.
USERS_LISTED = 50
_TOKENS, _VERSIONS = {"Where the tokens go": "explain:tokens"}, {"Prompt versions": "explain:versions"}
AGENT_PAGES = {
    Effect.CACHING: {"Cache misses": "explain:cache_misses"},
    Effect.PROMPT_SIZE: _TOKENS | _VERSIONS,
    Effect.OUTPUT_SIZE: _TOKENS | _VERSIONS,
}


class Driver(NamedTuple):
    """An agent's share of an effect."""

    workload: Workload
    nanos: int
    evidence: str
    url: str
    cause: Cause | None
    links: list[tuple[str, str]]


class Part(NamedTuple):
    step: waterfall.Step
    drivers: list[Driver]
    others: int
    others_nanos: int


@filtered_by(ChangeForm)
def index(request: HttpRequest, form: ChangeForm) -> HttpResponse:
    found = change.compare(form.selection, form.baseline)
    steps = waterfall.steps(found)
    parts = [
        _part(found, step, step.effect)
        for step in sorted(steps, key=lambda step: -abs(step.nanos))
        if step.effect
    ]
    context = {
        "form": form,
        "change": found,
        "sentence": change.sentence(found),
        "steps": steps,
        "figure": waterfall.figure(found, steps),
        "parts": [part for part in parts if part.drivers],
    }
    return render(request, "costs/change.html", context)


@filtered_by(ChangeForm)
def by_user(request: HttpRequest, form: ChangeForm) -> HttpResponse:
    found = change.compare(form.selection, form.baseline)
    context = {"form": form, "change": found, "rows": users.ranked(found, USERS_LISTED)}
    return render(request, "costs/change_users.html", context)


def _part(whole: SpendChange, step: waterfall.Step, effect: Effect) -> Part:
    """The agents are listed by size, since those that pull the other way may explain a small sum."""
    largest = sorted(whole.behind(effect), key=lambda each: -abs(each.effects[effect]))
    most = max((abs(nanos) for each in whole.workloads for nanos in each.effects.values()), default=0)
    notable = sum(abs(each.effects[effect]) >= LEAST_SHARE * most for each in largest[:LISTED])
    count = max(notable, 1) if step.nanos else notable
    drivers, rest = [_driver(whole, effect, each) for each in largest[:count]], largest[count:]
    return Part(step, drivers, len(rest), sum(each.effects[effect] for each in rest))


def _driver(whole: SpendChange, effect: Effect, workload: Workload) -> Driver:
    own, evidence = whole.of(workload.app, workload.agent), wording.evidence(effect, workload)
    cause = causes.find(whole, effect, workload)
    return Driver(workload, workload.effects[effect], evidence, own.url, cause, _next_steps(own, effect))


def _next_steps(own: SpendChange, effect: Effect) -> list[tuple[str, str]]:
    after = own.after
    days = own.both if (own.both.last - own.both.first).days < MAX_DAYS else after
    agent = Selection(days.first, days.last, app=after.app, agent=after.agent)
    steps = [(label, f"{reverse(name)}?{agent.query}") for label, name in AGENT_PAGES.get(effect, {}).items()]
    steps.append(
        ("By day", f"{days.url}&by={'model' if effect in (Effect.CALLS, Effect.MODELS) else 'kind'}")
    )
    if effect is Effect.OTHER:
        steps.append(("Prices", reverse("costs:prices")))
    elif after.user_id is None:
        steps.append(("Users", f"{reverse('costs:change_users')}?{own.query}"))
    return steps
