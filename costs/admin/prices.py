from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from costs.forms.prices import PriceForm
from costs.models import Price
from costs.repricing import Scope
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

    def save_model(self, request: HttpRequest, obj: Price, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        self._offer_repricing(request, obj)

    def delete_model(self, request: HttpRequest, obj: Price) -> None:
        super().delete_model(request, obj)
        self._offer_repricing(request, obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Price]) -> None:
        for price in queryset:
            self.delete_model(request, price)

    def _offer_repricing(self, request: HttpRequest, price: Price) -> None:
        scope = Scope.touched_by(price)
        if count := scope.count():
            note = 'Stored calls keep their cost. <a href="{}">Preview repricing {} of them</a>.'
            self.message_user(request, format_html(note, scope.url, f"{count:,}"), "warning")
