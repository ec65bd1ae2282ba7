"""Spend for everyone and for one user, and the ranking of users."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.db.models import Max
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from costs import budgets, change
from costs.forms.filters import DEFAULT_DAYS, FilterForm
from costs.models import Alert, TagTotal
from costs.reports import charts, exports, ranking, refusals, spend, users
from costs.reports.heatmap import heat_map
from costs.reports.selection import Selection
from costs.views.calls import NEWEST_FIRST
from costs.views.shared import filtered, titles
from ctxkit import tags
from ctxkit.spreadsheet import csv_response

LISTED = 15
PAGE_SIZE = 50


@filtered
def index(request: HttpRequest, form: FilterForm) -> HttpResponse:
    selection = form.selection
    if selection.user_id:
        return redirect(selection.url)
    day = min(selection.last, timezone.localdate())
    context = {
        **_figures(form),
        "map": heat_map(selection, ranking.of(selection, LISTED)),
        "day": day,
        "near_limit": users.near_or_over(day),
        "spikes": users.far_above_usual(selection, day),
    }
    return render(request, "costs/index.html", context)


@filtered
def user(request: HttpRequest, form: FilterForm) -> HttpResponse:
    selection, user_id = form.selection, form.cleaned_data["user"]
    check = budgets.check_user(user_id)
    conversations = users.most_expensive_conversations(selection.charges(), LISTED)
    calls = list(selection.charges().order_by(*NEWEST_FIRST)[:LISTED])
    shown = [*(row["conversation_id"] for row in conversations), *(call.conversation_id for call in calls)]
    context = {
        **_figures(form, check.user.today.limit),
        "user_id": user_id,
        "check": check,
        "refused": refusals.by_reason(
            refusals.between(selection.first, selection.last).filter(user_id=user_id)
        ),
        "shows_today": selection.first <= timezone.localdate() <= selection.last,
        "conversations": conversations,
        "calls": calls,
        "titles": titles(request, shown),
        "alerts": Alert.objects.filter(user_id=user_id).order_by("-pk")[:5],
    }
    return render(request, "costs/user.html", context)


@filtered
def ranked_users(request: HttpRequest, form: FilterForm) -> HttpResponse:
    selection, page = replace(form.selection, user_id=None), form.cleaned_data["page"] or 1
    skip = (page - 1) * PAGE_SIZE
    if part := form.cleaned_data["q"]:
        ranked = ranking.among(selection.per_user().filter(user_id__icontains=part), PAGE_SIZE + 1, skip)
    else:
        ranked = ranking.of(selection, PAGE_SIZE + 1, skip)
    context = {
        "form": form,
        "selection": selection,
        "map": heat_map(selection, ranked[:PAGE_SIZE]),
        "page": page,
        "has_next": len(ranked) > PAGE_SIZE,
    }
    return render(request, "costs/users.html", context)


@filtered
def export(request: HttpRequest, form: FilterForm) -> StreamingHttpResponse:
    return csv_response(f"spend-{form.first}-to-{form.last}.csv", exports.daily_rows(form.selection))


def _figures(form: FilterForm, limit_nanos: int | None = None) -> dict[str, Any]:
    selection, split = form.selection, form.cleaned_data["by"] or "model"
    total = spend.total(selection)
    context = {"form": form, "selection": selection, "total": total}
    if not total.calls:
        return context | {"latest": _latest(selection)}
    changed = change.compare(selection)
    return context | {
        "change": changed,
        "change_sentence": change.sentence(changed),
        "projection": spend.projection(selection),
        "split": split,
        "splits": charts.SPLITS,
        "figure": charts.daily(selection, split, limit_nanos) if selection.first < selection.last else None,
        "breakdowns": {
            column: spend.by(column, selection) for column in ("model", "app", "agent", "purpose")
        },
        "tag_keys": tags.keys_in_use(TagTotal.objects.all()),
        "kinds": spend.by_kind(total),
    }


def _latest(selection: Selection) -> Selection | None:
    """The last 30 days with calls, for a page that has none to show."""
    ever = Selection.all_time(selection.user_id)
    last = ever.totals().aggregate(last=Max("day"))["last"]
    return ever.between(last - timedelta(days=DEFAULT_DAYS - 1), last) if last else None
