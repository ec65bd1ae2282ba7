"""Spend grouped by one label or tag, a page at a time."""

from dataclasses import replace
from typing import Any

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render

from costs.forms.filters import FilterForm
from costs.models import TagTotal
from costs.reports import charts, exports, groups, spend
from costs.reports.selection import Selection
from costs.views.shared import filtered
from ctxkit import locks, tags
from ctxkit.spreadsheet import csv_response

PAGE_SIZE = 50


@filtered
def index(request: HttpRequest, form: FilterForm) -> HttpResponse:
    selection, group_by, page = form.selection, form.cleaned_data["group_by"], form.cleaned_data["page"] or 1
    with locks.snapshot():
        total = spend.total(selection)
        found = groups.ranked(selection, group_by, (page - 1) * PAGE_SIZE, PAGE_SIZE + 1)
        has_chart = found and page == 1 and selection.first < selection.last
        figure = charts.daily_groups(selection, group_by, found) if has_chart else None
    context = {
        "form": form,
        "selection": selection,
        "group_by": group_by,
        "heading": tags.key_of_group(group_by) or group_by,
        "choices": [
            *groups.COLUMNS,
            *(tags.GROUP_PREFIX + key for key in tags.keys_in_use(TagTotal.objects.all())),
        ],
        "total": total,
        "figure": figure,
        "rows": [(group, _url(selection, group_by, group.key)) for group in found[:PAGE_SIZE]],
        "page": page,
        "has_next": len(found) > PAGE_SIZE,
    }
    return render(request, "costs/groups.html", context)


@filtered
def export(request: HttpRequest, form: FilterForm) -> StreamingHttpResponse:
    group_by = form.cleaned_data["group_by"]
    with locks.snapshot():
        found = groups.ranked(form.selection, group_by)
    return csv_response(f"groups-{form.first}-to-{form.last}.csv", exports.group_rows(group_by, found))


def _url(selection: Selection, group_by: str, value: str) -> str | None:
    """The page of this group's spend. No filter picks the calls that lack a tag."""
    if key := tags.key_of_group(group_by):
        return selection.with_tag(key, value).url if value else None
    narrower: dict[str, Any] = {groups.COLUMNS[group_by]: value}
    return replace(selection, **narrower).url
