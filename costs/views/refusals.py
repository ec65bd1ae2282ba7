"""The calls that budgets refused, or sent to a cheaper model."""

from django.conf import settings
from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.urls import reverse

from costs import limits
from costs.enforcement.refusals import KEPT_DAYS
from costs.forms.refusals import RefusalFilter
from costs.models import Refusal
from costs.reports import refusals
from ctxkit.errors import Refused
from ctxkit.paging import page_of
from ctxkit.spreadsheet import csv_response

PAGE_SIZE = 50


@permission_required("costs.view_refusal", raise_exception=True)
def index(request: HttpRequest) -> HttpResponse:
    form = RefusalFilter(request.GET)
    if not form.is_valid():
        return _bad_filter(request, form)
    try:
        page = page_of(
            form.refusals().order_by("-day", "-created_at", "-id"), form.cleaned_data["cursor"], PAGE_SIZE
        )
    except Refused as error:
        form.add_error(None, str(error))
        return _bad_filter(request, form)
    context = {
        "form": form,
        "counts": refusals.by_reason(form.refusals()),
        "rows": [(each, refusals.explanation(each), _remedy(each)) for each in page.items],
        "next": page.next,
        "has_any": bool(page.items) or Refusal.objects.exists(),
        "kept_days": min(KEPT_DAYS, settings.RETENTION_DAYS or KEPT_DAYS),
    }
    return render(request, "costs/refusals.html", context)


@permission_required("costs.view_refusal", raise_exception=True)
def export(request: HttpRequest) -> HttpResponseBase:
    form = RefusalFilter(request.GET)
    if not form.is_valid():
        return _bad_filter(request, form)
    return csv_response(f"refusals-{form.first}-to-{form.last}.csv", refusals.rows(form.refusals()))


def _bad_filter(request: HttpRequest, form: RefusalFilter) -> HttpResponse:
    return render(request, "costs/refusals.html", {"form": form}, status=400)


def _remedy(refusal: Refusal) -> tuple[str, str] | None:
    """A link's text and address. Under a default, it leads to a budget for this user or value alone."""
    if refusal.reason == Refusal.Reason.UNPRICED and refusal.model:
        return "Add its price", reverse("costs:new_price", query={"model": refusal.model})
    if not refusal.scope:
        return None
    return "Budget", limits.named(refusal.spender.kind, refusal.spender).get_absolute_url()
