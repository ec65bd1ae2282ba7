"""Charges, which change only through the ledger, and the totals that follow from them."""

from typing import Annotated, Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from pydantic import Field, TypeAdapter

from costs import ledger
from costs.models import Charge, DailySpend, DailyTotal, Tag, TaggedSpend, TagTotal, WeeklySpend
from costs.models.charge import AMOUNTS
from costs.models.spend import Spend
from costs.pricing import PriceList
from costs.templatetags.spending import exact_usd
from ctxkit import inputs
from ctxkit.admin import LargeAdmin, ReadOnlyAdmin
from ctxkit.errors import Refused

PRICED_FROM = {"model", "usage", "created_at"}
TagText = Annotated[str, Field(max_length=255)]
TAGS = TypeAdapter[dict[str, str]](Annotated[dict[TagText, TagText], Field(max_length=32)])


class UsedFilter(admin.AllValuesFieldListFilter):
    """Reads its choices from everyone's totals, not from millions of rows."""

    def __init__(self, field: Any, *arguments: Any, **options: Any) -> None:
        super().__init__(field, *arguments, **options)
        used = DailyTotal.objects.exclude(**{field.name: ""}).order_by(field.name)
        self.lookup_choices = used.values_list(field.name, flat=True).distinct()


FILTERS: list[Any] = [
    "day",
    ("model", UsedFilter),
    ("app", UsedFilter),
    ("agent", UsedFilter),
    "purpose",
    "is_sample",
]


class ChargeForm(forms.ModelForm[Charge]):
    def clean_tags(self) -> dict[str, str]:
        try:
            return TAGS.validate_python(inputs.clean(self.cleaned_data["tags"] or {}))
        except ValueError:
            raise forms.ValidationError(
                'Give up to 32 tags as {"key": "value"}, each key and value a string of up to 255 characters.'
            ) from None

    def clean(self) -> None:
        """A charge keeps its cost unless what it was priced from has changed."""
        super().clean()
        if self.errors:
            return
        if "created_at" not in self.changed_data:
            self.cleaned_data["created_at"] = self.instance.created_at  # The widget drops microseconds.
        if PRICED_FROM.intersection(self.changed_data):
            for name in PRICED_FROM:
                setattr(self.instance, name, self.cleaned_data[name])
            try:
                ledger.price(self.instance, PriceList.load())
            except Refused as error:
                raise forms.ValidationError(str(error)) from None


@admin.register(Charge)
class ChargeAdmin(LargeAdmin):
    form = ChargeForm
    list_display = ["created_at", "user_id", "cost", "model", "app", "purpose", "key"]
    list_filter = [*FILTERS, ("cost_nanos", admin.EmptyFieldListFilter), "is_partial"]
    search_fields = ["key__exact", "user_id__exact"]
    search_help_text = "A whole response id or user id."
    sortable_by = ()
    fieldsets = [
        (
            None,
            {
                "fields": [
                    "key",
                    "user_id",
                    "app",
                    "agent",
                    "tags",
                    "purpose",
                    "conversation_id",
                    "is_partial",
                ]
            },
        ),
        (
            "Cost",
            {
                "description": "A change here prices the call again, at the rates of its date.",
                "fields": ["model", "created_at", "usage", "cost"],
            },
        ),
        ("In the totals", {"classes": ["collapse"], "fields": ["day", *AMOUNTS]}),
    ]
    readonly_fields = ["key", "conversation_id", "cost", "day", *AMOUNTS]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False  # A charge is the record of a call, and arrives with it.

    @admin.display(description="Cost")
    def cost(self, charge: Charge) -> str:
        return "No price" if charge.cost_nanos is None else exact_usd(charge.cost_nanos)

    def save_model(self, request: HttpRequest, obj: Charge, form: Any, change: bool) -> None:
        ledger.amend([obj])

    def delete_model(self, request: HttpRequest, obj: Charge) -> None:
        ledger.remove(Charge.objects.filter(pk=obj.pk))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Charge]) -> None:
        ledger.remove(queryset)


@admin.register(DailyTotal)
class DailyTotalAdmin(ReadOnlyAdmin):
    list_display = ["day", "app", "model", "agent", "purpose", "shard", "calls", "unpriced_calls", "cost"]
    list_filter = FILTERS
    search_fields = ["app", "model"]
    ordering = ["-day"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    @admin.display(description="Cost", ordering="cost_nanos")
    def cost(self, row: Spend) -> str:
        return "No price" if row.calls == row.unpriced_calls else exact_usd(row.cost_nanos)


@admin.register(DailySpend, TaggedSpend)
class DailySpendAdmin(DailyTotalAdmin):
    list_display = ["day", "user_id", "app", "model", "agent", "purpose", "calls", "unpriced_calls", "cost"]
    search_fields = ["user_id__exact"]
    search_help_text = "A whole user id."


@admin.register(WeeklySpend)
class WeeklySpendAdmin(DailySpendAdmin):
    list_display = ["day", "user_id", "calls", "unpriced_calls", "cost"]
    list_filter = ["day"]


@admin.register(TagTotal)
class TagTotalAdmin(DailyTotalAdmin):
    list_display = [
        "day",
        "key",
        "value",
        "app",
        "model",
        "agent",
        "shard",
        "calls",
        "unpriced_calls",
        "cost",
    ]
    search_fields = ["key__exact", "value__exact"]
    search_help_text = "A whole key or value."


@admin.register(Tag)
class TagAdmin(ReadOnlyAdmin):
    list_display = ["tag_set", "key", "value"]
    search_fields = ["key__exact", "value__exact"]
    search_help_text = "A whole key or value."

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
