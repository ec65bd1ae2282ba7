"""Recorded against billed, and the two ways to read the bill."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_POST

from costs.forms.invoice import ExportForm, InvoiceFilterForm
from costs.invoice import comparison, cost_report, gaps
from costs.invoice.comparison import Reconciliation
from costs.invoice.gaps import Gap
from costs.models import InvoiceDay
from costs.reports.charts import day_axis
from costs.reports.selection import Selection
from ctxkit import charts, locks, money
from ctxkit.audit_notes import set_audit_note
from ctxkit.spreadsheet import csv_response

PAGE_SIZE = 100


@permission_required("costs.view_invoiceday", raise_exception=True)
def index(request: HttpRequest) -> HttpResponse:
    return _page(request, ExportForm())


@permission_required("costs.view_invoiceday", raise_exception=True)
def export(request: HttpRequest) -> HttpResponseBase:
    form = InvoiceFilterForm(request.GET)
    if not form.is_valid():
        return _page(request, ExportForm())
    return csv_response(f"invoice-{form.first}-to-{form.last}.csv", list(_csv_rows(*_compare(form))))


@permission_required("costs.change_invoiceday", raise_exception=True)
def upload(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return redirect("costs:invoice")
    form = ExportForm(request.POST, request.FILES)
    if not form.is_valid():
        return _page(request, form)
    bill = form.cleaned_data["file"]
    bill.save()
    set_audit_note(request, f"Read the bill from {min(bill.days)} to {max(bill.days)}")
    messages.success(
        request, f"Read {money.display(bill.nanos)} on {len(bill.days):,} day{pluralize(len(bill.days))}."
    )
    return redirect(comparison.url(min(bill.days), max(bill.days)))


@require_POST
@permission_required("costs.change_invoiceday", raise_exception=True)
def refresh(request: HttpRequest) -> HttpResponse:
    if settings.ANTHROPIC_ADMIN_KEY:
        cost_report.refresh.enqueue(cost_report.SUBJECT)
    else:
        messages.error(request, cost_report.NO_KEY)
    return redirect("costs:invoice")


@require_POST
@permission_required("costs.delete_invoiceday", raise_exception=True)
def forget(request: HttpRequest) -> HttpResponse:
    """For a file that should not have been uploaded, such as another organisation's."""
    form = InvoiceFilterForm(request.POST)
    if request.POST.get("from") and request.POST.get("to") and form.is_valid():
        InvoiceDay.objects.filter(day__range=(form.first, form.last)).delete()
        done = f"Removed what was billed from {form.first} to {form.last}"
        set_audit_note(request, done)
        messages.success(request, f"{done}.")
    return redirect("costs:invoice")


def _page(request: HttpRequest, upload_form: ExportForm) -> HttpResponse:
    form = InvoiceFilterForm(request.GET)
    context: dict[str, Any] = {
        "form": form,
        "upload_form": upload_form,
        "has_key": bool(settings.ANTHROPIC_ADMIN_KEY),
        "job": cost_report.refresh.latest(cost_report.SUBJECT),
    }
    if form.is_valid():
        whole, found = _compare(form)
        rows = [
            (row, found.get((row.day, row.model)))
            for row in sorted(whole.rows, key=lambda row: row.day, reverse=True)
        ]
        shown = [(row, gap) for row, gap in rows if gap or not form.cleaned_data["gaps"]]
        context |= {
            "whole": whole,
            "unread_days": (form.last - form.first).days + 1 - len(whole.days),
            "elsewhere_nanos": whole.elsewhere.total(),
            "gap_count": len(found),
            "reasons": _by_reason(list(found.values())),
            "figure": _figure(whole) if len(whole.days) > 1 else None,
            "page": Paginator(shown, PAGE_SIZE).get_page(form.cleaned_data["page"]),
        }
    return render(
        request, "costs/invoice.html", context, status=400 if form.errors or upload_form.errors else 200
    )


def _compare(form: InvoiceFilterForm) -> tuple[Reconciliation, dict[tuple[date, str], Gap]]:
    with locks.snapshot():
        found = gaps.between(form.first, form.last)
        return comparison.compare(form.first, form.last), {(gap.day, gap.row.model): gap for gap in found}


def _by_reason(found: Sequence[Gap]) -> list[tuple[str, Gap, int, int]]:
    """Each gap counts under its likeliest reason: the heading, the earliest example, the rows and the sum."""
    by_kind = defaultdict(list)
    for gap in found:
        by_kind[gap.reasons[0].kind].append(gap)
    rows = [
        (alike[0].reasons[0].heading, alike[0], len(alike), sum(gap.nanos for gap in alike))
        for alike in by_kind.values()
    ]
    return sorted(rows, key=lambda row: -abs(row[3]))


def _figure(whole: Reconciliation) -> charts.Figure:
    series = {"Recorded": Counter[date](), "Billed": Counter[date]()}
    for row in whole.rows:
        series["Recorded"][row.day] += row.recorded_nanos
        series["Billed"][row.day] += row.billed_nanos
    urls = [comparison.url(day, day) for day in whole.days]
    bars = [
        {
            "type": "bar",
            "name": name,
            "x": whole.days,
            "y": [costs[day] / 1e9 for day in whole.days],
            "hovertext": [money.display(costs[day]) for day in whole.days],
            "hovertemplate": "%{hovertext}",
            "customdata": urls,
            "marker": {"color": charts.series_colour(index)},
        }
        for index, (name, costs) in enumerate(series.items())
    ]
    axis = day_axis(Selection(whole.days[0], whole.days[-1]))
    return charts.figure(*bars, hovermode="x unified", xaxis=axis, yaxis={"tickprefix": "$"})


def _csv_rows(whole: Reconciliation, found: dict[tuple[date, str], Gap]) -> Iterator[Sequence[object]]:
    yield ["date_utc", "model", "recorded_usd", "billed_usd", "gap_usd", "unpriced_calls", "likely_reasons"]
    for row in whole.rows:
        gap = found.get((row.day, row.model))
        amounts = map(money.to_cell, (row.known_nanos, row.billed_nanos, row.gap_nanos))
        yield [
            row.day,
            row.model,
            *amounts,
            row.unpriced_calls,
            " ".join(each.text for each in gap.reasons) if gap else "",
        ]
