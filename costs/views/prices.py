import io
from copy import copy
from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from costs import price_files
from costs.forms.prices import DiscountForm, PriceForm
from costs.models import Discount, Price
from costs.pricing import PriceList
from costs.reports import prices
from costs.repricing_scope import Scope
from costs.views.shared import require
from ctxkit.audit_notes import set_audit_note
from ctxkit.errors import Refused
from ctxkit.spreadsheet import csv_response

MOST_TRACED = 10  # Changed prices whose calls are looked for one by one.


@permission_required("costs.view_price", raise_exception=True)
def index(request: HttpRequest) -> HttpResponse:
    own = Price.objects.order_by("model", "-starts_on")
    discounts = Discount.objects.order_by("model", "-starts_on")
    price_list = PriceList(own, discounts)
    context = {
        "own": own,
        "discounts": discounts,
        "unpriced_models": prices.unpriced_models(price_list),
        "in_use": prices.rates_in_use(price_list),
    }
    return render(request, "costs/prices.html", context)


@permission_required("costs.change_price", raise_exception=True)
def edit(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    price = None if pk is None else get_object_or_404(Price, pk=pk)
    if price and "delete" in request.POST:
        require(request, "costs.delete_price")
        price.delete()
        return _offer_repricing(request, f"Deleted the price of {price}", Scope.touched_by(price))
    before = [copy(price)] if price else []
    initial = {name: request.GET[name] for name in ("model", "starts_on") if name in request.GET}
    form = PriceForm(request.POST or None, instance=price, initial=initial)
    if form.is_valid():
        saved = form.save()
        return _offer_repricing(request, f"Saved the price of {saved}", Scope.touched_by(saved, *before))
    return render(request, "costs/price.html", {"form": form, "price": price})


@permission_required("costs.change_discount", raise_exception=True)
def edit_discount(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    discount = None if pk is None else get_object_or_404(Discount, pk=pk)
    if discount and "delete" in request.POST:
        require(request, "costs.delete_discount")
        discount.delete()
        return _offer_repricing(request, f"Deleted {discount}", Scope.spanning(discount))
    before = [copy(discount)] if discount else []
    initial = {name: request.GET[name] for name in ("percent", "model", "starts_on") if name in request.GET}
    form = DiscountForm(request.POST or None, instance=discount, initial=initial)
    if form.is_valid():
        saved = form.save()
        return _offer_repricing(request, f"Saved {saved}", Scope.spanning(saved, *before))
    return render(request, "costs/discount.html", {"form": form, "discount": discount})


@permission_required("costs.view_price", raise_exception=True)
def export(request: HttpRequest) -> StreamingHttpResponse:
    return csv_response("prices.csv", price_files.rows())


@permission_required("costs.change_price", raise_exception=True)
def upload(request: HttpRequest) -> HttpResponse:
    """A file is previewed. The preview carries its text, and is read again when it is confirmed."""
    context: dict[str, Any] = {"columns": price_files.COLUMNS}
    if request.method == "POST":
        set_audit_note(request, "A preview, which saved nothing")
        file = request.FILES.get("file")
        data = file.read(price_files.MAX_BYTES + 1) if file else request.POST.get("text", "").encode()
        try:
            if not data:
                raise Refused("Choose a file that is not empty.")
            context |= {
                "preview": price_files.preview(io.BytesIO(data)),
                "text": data.decode("utf-8-sig", "replace"),
            }
            if not file:
                return _save_all(request, context["preview"])
        except Refused as error:
            context["error"] = str(error)
    is_refused = "error" in context or ("preview" in context and context["preview"].problems)
    return render(request, "costs/price_upload.html", context, status=400 if is_refused else 200)


def _save_all(request: HttpRequest, preview: price_files.Preview) -> HttpResponse:
    if preview.problems or request.POST.get("prices") != preview.fingerprint:
        raise Refused("The prices have changed since that preview. Look at this one first.")
    if preview.has_warnings and "confirmed" not in request.POST:
        raise Refused("Some rates are unusual. Correct them, or tick that they are right.")
    count, changed = len(preview.changes), preview.save()
    scope = Scope.touched_by(*changed) if count <= MOST_TRACED else Scope.spanning(*changed)
    return _offer_repricing(request, f"Saved {count:,} price{'s' * (count != 1)}", scope)


def _offer_repricing(request: HttpRequest, done: str, scope: Scope | None) -> HttpResponse:
    set_audit_note(request, done)
    messages.success(request, f"{done}. Stored calls keep their cost until repriced.")
    return redirect(scope.url if scope else "costs:prices")
