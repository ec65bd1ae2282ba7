from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.forms import model_to_dict
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html

from costs.forms.prices import PriceForm
from costs.models import Price
from costs.repricing_scope import Scope
from costs.templatetags.spending import exact_usd


@admin.register(Price)
class PriceAdmin(admin.ModelAdmin[Price]):
    form = PriceForm
    fields = [*PriceForm.Meta.fields, "confirmed"]
    list_display = ["model", "starts_on", "ends_on", "input", "output"]
    list_filter = ["model", "starts_on"]
    search_fields = ["model"]
    ordering = ["model", "-starts_on"]

    @admin.display(description="Input, a million", ordering="input_nanos")
    def input(self, price: Price) -> str:
        return exact_usd(price.input_nanos)

    @admin.display(description="Output, a million", ordering="output_nanos")
    def output(self, price: Price) -> str:
        return exact_usd(price.output_nanos)

    # The offers are made around the views, since finding the calls must not prolong their transactions.
    def changeform_view(
        self, request: HttpRequest, object_id: str | None = None, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        with self._offering_repricing(request):
            return super().changeform_view(request, object_id, *args, **kwargs)

    def delete_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        with self._offering_repricing(request):
            return super().delete_view(request, object_id, *args, **kwargs)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Price]) -> None:
        with self._offering_repricing(request):
            super().delete_queryset(request, queryset)

    @contextmanager
    def _offering_repricing(self, request: HttpRequest) -> Iterator[None]:
        """Offer the calls of each price that the block adds, changes or deletes, as it was and as it is."""
        before = _prices()
        yield
        after = _prices()
        changed = [(before | after)[values] for values in before.keys() ^ after.keys()]
        if scope := Scope.touched_by(*changed):
            note = 'Stored calls keep their cost. <a href="{}">Preview repricing {} of them</a>.'
            self.message_user(request, format_html(note, scope.url, f"{scope.count():,}"), "warning")


def _prices() -> dict[tuple[object, ...], Price]:
    return {tuple(model_to_dict(price).values()): price for price in Price.objects.all()}
