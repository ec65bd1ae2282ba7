"""The calls behind a figure, and one call's itemised cost."""

from django.contrib.auth.decorators import permission_required
from django.db.models.functions import Coalesce
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, render

from costs.forms.filters import FilterForm
from costs.models import Charge
from costs.pricing import LineItem, PriceList
from costs.reports import exports
from costs.reports.prices import missing_price
from costs.reports.selection import Selection
from costs.repricing_scope import Scope
from costs.views.shared import filtered, titles
from ctxkit.errors import Refused
from ctxkit.paging import page_of
from ctxkit.spreadsheet import csv_response

NEWEST_FIRST = ["-day", "-created_at", "-id"]
PAGE_SIZE = 50


@filtered
def index(request: HttpRequest, form: FilterForm) -> HttpResponse:
    # No index orders everyone's calls by cost, and sorting them all would take longer with every call.
    can_sort = bool(form.cleaned_data["conversation"] or form.cleaned_data["user"])
    by_cost, charges = form.cleaned_data["sort"] == "cost", form.charges().order_by(*NEWEST_FIRST)
    if by_cost and not can_sort:
        raise Refused("Calls are sorted by cost for one user or one conversation. Choose one.")
    if by_cost:
        charges = charges.annotate(rank=Coalesce("cost_nanos", -1)).order_by("-rank", "-id")
    page = page_of(charges, form.cleaned_data["cursor"], PAGE_SIZE)
    context = {
        "can_sort": can_sort,
        "by_cost": by_cost,
        "form": form,
        "selection": form.selection,
        "calls": page.items,
        "next": page.next,
        "titles": titles(request, (call.conversation_id for call in page.items)),
    }
    return render(request, "costs/calls.html", context)


@filtered
def export(request: HttpRequest, form: FilterForm) -> StreamingHttpResponse:
    return csv_response(f"calls-{form.first}-to-{form.last}.csv", exports.call_rows(form.charges()))


@permission_required("costs.view_charge", raise_exception=True)
def detail(request: HttpRequest, pk: int) -> HttpResponse:
    charge = get_object_or_404(Charge, pk=pk)
    prices = PriceList.load()
    context = {
        "charge": charge,
        "lines": [LineItem.load(line) for line in charge.lines],
        "missing": missing_price(charge, prices),
        "current_nanos": prices.cost_of(charge.model, charge.usage, charge.created_at),
        "scope": Scope(charge.day, charge.day, charge.model),
        "users_day": Selection(charge.day, charge.day, charge.user_id),
        "tags": [
            (key, value, Selection(charge.day, charge.day).with_tag(key, value).url if value else None)
            for key, value in sorted(charge.tags.items())
        ],
        "titles": titles(request, [charge.conversation_id]),
    }
    return render(request, "costs/charge.html", context)
