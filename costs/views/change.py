"""Why spend changed, and what is behind each part of it."""

from dataclasses import replace
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from costs import change
from costs.change import Cause, Effect, SpendChange, causes, users, waterfall, wording
from costs.change.comparison import Workload
from costs.forms.filters import ChangeForm
from costs.reports.selection import MAX_DAYS
from costs.views.shared import filtered_by

LISTED = 5
USERS_LISTED = 50


class Driver(NamedTuple):
    """An agent's share of an effect."""

    workload: Workload
    nanos: int
    evidence: str
    url: str
    cause: Cause | None
    links: list[tuple[str, str]]


@filtered_by(ChangeForm)
def index(request: HttpRequest, form: ChangeForm) -> HttpResponse:
    found = change.compare(form.selection, form.baseline)
    steps = waterfall.steps(found)
    parts = []
    for step in sorted(steps, key=lambda step: -abs(step.nanos)):
        if step.effect and (behind := found.behind(step.effect)) and (step.nanos or len(behind) > 1):
            # Those that pull the other way may be what explains a small sum.
            largest = sorted(behind, key=lambda each: -abs(each.effects[step.effect]))  # type: ignore[index]
            drivers = [_driver(request, found, step.effect, each) for each in largest[:LISTED]]
            rest = largest[LISTED:]
            parts.append((step, drivers, len(rest), sum(each.effects[step.effect] for each in rest)))
    context = {
        "form": form,
        "change": found,
        "sentence": change.sentence(found),
        "steps": steps,
        "figure": waterfall.figure(found, steps),
        "parts": parts,
    }
    return render(request, "costs/change.html", context)


@filtered_by(ChangeForm)
def by_user(request: HttpRequest, form: ChangeForm) -> HttpResponse:
    found = change.compare(form.selection, form.baseline)
    context = {"form": form, "change": found, "rows": users.ranked(found, USERS_LISTED)}
    return render(request, "costs/change_users.html", context)


def _driver(request: HttpRequest, whole: SpendChange, effect: Effect, workload: Workload) -> Driver:
    own, cause = whole.of(workload.app, workload.agent), causes.find(whole, effect, workload)
    if cause and not request.user.has_perm(cause.permission):
        cause = replace(cause, url="")
    links = [(label, url) for label, url, needs in _next_steps(own, effect) if request.user.has_perm(needs)]
    return Driver(
        workload, workload.effects[effect], wording.evidence(effect, workload), own.url, cause, links
    )


def _next_steps(own: SpendChange, effect: Effect) -> list[tuple[str, str, str]]:
    """Each with the permission that it takes."""
    both = own.after.between(min(own.before.first, own.after.first), max(own.before.last, own.after.last))
    shown = both if (both.last - both.first).days < MAX_DAYS else own.after
    by_day = f"{shown.url}&by={'model' if effect in (Effect.CALLS, Effect.MODELS) else 'kind'}"
    steps = [("By day", by_day, "costs.view_charge")]
    if effect is Effect.OTHER:
        steps.append(("Prices", reverse("costs:prices"), "costs.view_price"))
    elif own.after.user_id is None:
        steps.append(("Users", f"{reverse('costs:change_users')}?{own.query}", "costs.view_charge"))
    return steps
