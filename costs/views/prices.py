from copy import copy

from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from costs.forms.prices import PriceForm
from costs.models import Price
from costs.pricing import PriceList
from costs.reports import prices
from costs.repricing_scope import Scope
from costs.views.shared import require


@permission_required("costs.view_price", raise_exception=True)
def index(request: HttpRequest) -> HttpResponse:
    own = Price.objects.order_by("model", "-starts_on")
    price_list = PriceList(own)
    context = {
        "own": own,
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
        return _offer_repricing(request, "Deleted", price)
    before = [copy(price)] if price else []
    initial = {name: request.GET[name] for name in ("model", "starts_on") if name in request.GET}
    form = PriceForm(request.POST or None, instance=price, initial=initial)
    if form.is_valid():
        return _offer_repricing(request, "Saved", form.save(), *before)
    return render(request, "costs/price.html", {"form": form, "price": price})


def _offer_repricing(request: HttpRequest, verb: str, price: Price, *before: Price) -> HttpResponse:
    messages.success(request, f"{verb} the price of {price}. Stored calls keep their cost until repriced.")
    scope = Scope.touched_by(price, *before)
    return redirect(scope.url if scope else "costs:prices")
