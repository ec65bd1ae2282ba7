"""What the analysis adds to the pages of an app and of a call."""

from dataclasses import replace
from typing import Any

from django import template
from django.template import RequestContext

from conversations.analysis import causes, evidence, findings, releases, token_reports
from conversations.analysis.coverage import Coverage
from conversations.explain import diffs
from conversations.models import CacheMiss, Exchange
from costs.models import Charge
from costs.reports.selection import Selection

register = template.Library()

MOST_LISTED = 5


@register.inclusion_tag("explain/app.html", takes_context=True)
def app_analysis(context: RequestContext, app: str, period: Selection) -> dict[str, Any]:
    selection = Selection(period.first, period.last, app=app)
    coverage = Coverage.of(selection)
    if not (coverage.analysed_calls and context["perms"]["costs"]["view_charge"]):
        return {}
    unused = [each for each in token_reports.tools(selection) if each.is_never_used]
    return {
        "selection": selection,
        "coverage": coverage,
        "findings": findings.cache_findings(selection)[:MOST_LISTED],
        "parts": token_reports.parts(selection),
        "unused": unused,
        "unused_nanos": sum(each.nanos for each in unused),
        "releases": releases.in_period(selection)[:MOST_LISTED],
    }


@register.inclusion_tag("explain/call.html", takes_context=True)
def call_analysis(context: RequestContext, charge: Charge | None, *, quotes: bool = False) -> dict[str, Any]:
    """With `quotes`, a miss comes with its evidence, and the conversations that it quotes are audited."""
    call = (
        Exchange.objects.filter(charge=charge).only("conversation", "profile_due").first() if charge else None
    )
    if not (charge and call and context["perms"]["costs"]["view_charge"]):
        return {}
    parts, tools = token_reports.of_call(call.pk)
    misses = CacheMiss.objects.filter(profile__exchange=call).select_related("profile").order_by("pk")
    shown = [(miss, evidence.of_miss(miss) if quotes else None) for miss in misses]
    if quoted := {pk for _, each in shown if each for pk in each.quoted}:
        context.request.audit_subjects = {call.conversation_id, *quoted}  # type: ignore[attr-defined]
    return {
        "perms": context["perms"],
        "charge": charge,
        "call": call,
        "quotes": quotes,
        "parts": parts,
        "tools": tools,
        "version": findings.version_of(call.pk),
        "misses": [
            (
                miss,
                causes.wording(miss.cause, miss.kind),
                each,
                each and diffs.both_sides(each.before, each.after),
            )
            for miss, each in shown
        ],
    }


@register.filter
def notes(coverage: Coverage, subject: str = "") -> list[str]:
    return coverage.notes(of_cache=subject == "cache")


@register.simple_tag
def for_agent(selection: Selection, app: str, agent: str) -> str:
    return replace(selection, app=app, agent=agent).query
