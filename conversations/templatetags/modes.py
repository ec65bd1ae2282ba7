"""The gateway's card on an app's page, and the lab's button that starts a trial."""

from typing import Any

from django import template

from conversations.models import Arrival, LabCandidate, Rollout
from conversations.models.rollout import ALL_SESSIONS
from conversations.modes import rollouts
from conversations.modes.comparison import Comparison
from conversations.modes.forms import ModeForm
from conversations.modes.outcomes import LastDay
from ctxkit.templatetags import kit

register = template.Library()

CHANGES_SHOWN = 20


@register.inclusion_tag("modes/card.html", takes_context=True)
def gateway_card(context: template.RequestContext, app: str) -> dict[str, Any]:
    """It compares the trial that `?trial=` names, or else the latest."""
    rollout, changes = Rollout.of(app), Rollout.objects.filter(app=app).order_by("-pk")
    trials, wanted = changes.filter(share__lt=ALL_SESSIONS), context.request.GET.get("trial", "")
    is_id = wanted.isascii() and wanted.isdecimal() and len(wanted) < 10
    trial = (is_id and trials.filter(pk=wanted).first()) or trials.first()
    last_day = LastDay.of(app)
    return {
        **{name: context.get(name) for name in ("perms", "csrf_token")},
        "app": app,
        "rollout": rollout,
        "form": ModeForm.showing(rollout),
        "uses_gateway": bool(last_day.rows)
        or Arrival.objects.filter(app=app, route=Arrival.Route.GATEWAY).exists(),
        "last_day": last_day,
        "comparison": Comparison.of(trial) if trial else None,
        "changes": changes[:CHANGES_SHOWN],
    }


@register.inclusion_tag("modes/try.html", takes_context=True)
def try_on_a_share(context: template.RequestContext, candidate: LabCandidate) -> dict[str, Any]:
    may_try = context.request.user.has_perms(["conversations.change_app", "conversations.change_policy"])
    return {
        "csrf_token": context.get("csrf_token"),
        "candidate": candidate,
        "apps": rollouts.apps_in(candidate.run) if may_try else [],
        "share": rollouts.FIRST_SHARE,
    }


@register.filter
def measured(value: float | None, unit: str) -> str:
    if value is None:
        return kit.UNKNOWN
    if unit == "share":
        return f"{value:.1%}"
    return kit.usd(round(value)) if unit == "usd" else f"{value:,.0f} ms"


@register.filter
def change_in(value: float, unit: str) -> str:
    size = f"{abs(value) * 100:.1f}" if unit == "share" else measured(abs(value), unit)
    return ("\N{MINUS SIGN}" if value < 0 else "+") + size
