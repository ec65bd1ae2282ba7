"""The monthly statement, as a page and as a CSV file."""

from dataclasses import replace
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.decorators import permission_required
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils import timezone

from costs.forms.statement import StatementForm
from costs.ledger import ANONYMOUS_PREFIX
from costs.reports.selection import Selection
from costs.reports.statement import Statement
from ctxkit.spreadsheet import csv_response

PAGE_SIZE = 100


@permission_required("costs.view_charge", raise_exception=True)
def index(request: HttpRequest) -> HttpResponse:
    form = StatementForm(request.GET)
    if not form.is_valid():
        return render(request, "costs/statement.html", {"form": form}, status=400)
    statement, key = Statement.of(form.cleaned_data["month"], form.group_by), form.cleaned_data["tag"]
    selection = statement.selection
    page = Paginator(statement.lines, PAGE_SIZE).get_page(request.GET.get("page"))
    context = {
        "form": form,
        "statement": statement,
        "key": key,
        "page": page,
        "rows": [(line, _url(selection, key, line.group.key)) for line in page],
        "earlier": selection.first - timedelta(days=1),
        "later": selection.last + timedelta(days=1) if selection.last < timezone.localdate() else None,
        "may_have_lost_tags": bool(key) and key not in settings.KEPT_TAGS and _has_anonymous_spend(selection),
    }
    return render(request, "costs/statement.html", context)


@permission_required("costs.view_charge", raise_exception=True)
def export(request: HttpRequest) -> HttpResponseBase:
    form = StatementForm(request.GET)
    if not form.is_valid():
        return render(request, "costs/statement.html", {"form": form}, status=400)
    month = form.cleaned_data["month"]
    return csv_response(f"statement-{month:%Y-%m}.csv", Statement.of(month, form.group_by).rows())


def _has_anonymous_spend(selection: Selection) -> bool:
    """Those ids end in hexadecimal digits. A range uses an index, where a prefix alone reads every user."""
    ids = (f"{ANONYMOUS_PREFIX}0", f"{ANONYMOUS_PREFIX}g")
    return selection.per_user().filter(user_id__range=ids, user_id__startswith=ANONYMOUS_PREFIX).exists()


def _url(selection: Selection, key: str, value: str) -> str | None:
    """The page of this line's spend. No filter picks the calls that lack a tag."""
    if not key:
        return replace(selection, app=value).url
    return selection.with_tag(key, value).url if value else None
