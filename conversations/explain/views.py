"""Anyone who may see costs sees the figures. What quotes a request is for readers of conversations."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import permission_required
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from conversations.analysis import due, evidence, findings, profiling, releases, token_reports
from conversations.analysis.coverage import Coverage
from conversations.explain import charts, comparison, diffs
from conversations.models import PromptVersion
from costs.forms.filters import DEFAULT_DAYS, FilterForm
from costs.reports.selection import Selection
from costs.views.shared import filtered
from ctxkit import locks
from ctxkit.errors import Refused

FINDINGS_ON_A_PAGE = 10
VERSIONS_ON_A_PAGE = 50
MOST_TOOLS = 100

Context = dict[str, Any]


def _page(template: str) -> Callable[[Callable[[HttpRequest, Selection], Context]], Callable[..., Any]]:
    """A page of one period, app and agent, which says what its figures lack."""

    def decorate(view: Callable[[HttpRequest, Selection], Context]) -> Callable[..., Any]:
        @filtered
        @wraps(view)
        def respond(request: HttpRequest, form: FilterForm) -> HttpResponse:
            selection = form.selection
            if selection != Selection(
                selection.first, selection.last, app=selection.app, agent=selection.agent
            ):
                raise Refused("These figures are kept by app and agent, and by nothing else.")
            if due.count(selection) <= profiling.BATCH:  # A larger backlog is the worker's.
                profiling.catch_up(selection, seconds=0)
            with locks.snapshot():
                context = {"form": form, "selection": selection, "coverage": Coverage.of(selection)}
                context |= view(request, selection)
            return render(request, f"explain/{template}", context)

        return respond

    return decorate


@_page("cache_misses.html")
def cache_misses(request: HttpRequest, selection: Selection) -> Context:
    everything = findings.cache_findings(selection, with_expected=True)
    found = [each for each in everything if not each.is_expected]
    page = Paginator(found, FINDINGS_ON_A_PAGE).get_page(request.GET.get("page"))
    may_read = request.user.has_perm("conversations.view_conversation")
    shown = [(each, evidence.of_finding(each) if may_read else None) for each in page]
    request.audit_subjects = {pk for _, each in shown if each for pk in each.quoted}  # type: ignore[attr-defined]
    return {
        "page": page,
        "findings": [
            (each, example, example and diffs.both_sides(example.before, example.after))
            for each, example in shown
        ],
        "expected": [each for each in everything if each.is_expected][:FINDINGS_ON_A_PAGE],
        "wasted_nanos": sum(each.wasted_nanos for each in found),
        "figure": charts.waste_by_day(selection, found),
    }


@_page("tokens.html")
def tokens(request: HttpRequest, selection: Selection) -> Context:
    parts, tools = token_reports.parts(selection), token_reports.tools(selection)
    unused = [each for each in tools if each.is_never_used]
    return {
        "parts": parts,
        "figure": charts.parts_by_day(selection) if parts else None,
        "tools": tools[:MOST_TOOLS],
        "tool_count": len(tools),
        "unused_count": len(unused),
        "unused_nanos": sum(each.nanos for each in unused),
        "least_calls": token_reports.LEAST_CALLS,
    }


@_page("versions.html")
def versions(request: HttpRequest, selection: Selection) -> Context:
    found = releases.in_period(selection)
    return {"page": Paginator(found, VERSIONS_ON_A_PAGE).get_page(request.GET.get("page"))}


@permission_required("costs.view_charge", raise_exception=True)
def version(request: HttpRequest, pk: int) -> HttpResponse:
    """A version beside the one that it replaced, or beside the one in `against`."""
    shown = get_object_or_404(PromptVersion, pk=pk)
    own = {str(each.version.pk): each for each in releases.of_agent(shown)}
    earlier = releases.replaced_by(shown)
    against = request.GET.get("against") or (earlier and str(earlier.pk))
    if str(pk) not in own or (against and against not in own):
        raise Http404("This agent has no such version. It may have been merged with another.")
    new, old = own[str(pk)], own[against] if against else None
    context: Context = {
        "new": new,
        "old": old,
        "others": [each for each in own.values() if each is not new],
        "rows": comparison.rows(old, new),
        "most_sampled": releases.MOST_SAMPLED,
        "selection": replace(Selection.last_days(DEFAULT_DAYS), app=shown.app, agent=shown.agent),
        "pending_calls": due.count(replace(Selection.all_time(), app=shown.app)),
    }
    if request.user.has_perm("conversations.view_conversation"):
        before, after = old and releases.text_of_version(old.version), releases.text_of_version(shown)
        request.audit_subjects = {each.example.conversation_id for each in (before, after) if each}  # type: ignore[attr-defined]
        context |= {"text": after, "changes": before and after and diffs.shortened(before.text, after.text)}
    return render(request, "explain/version.html", context)
