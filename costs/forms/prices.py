from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from django import forms
from django.template.defaultfilters import date

from costs.forms.filters import DatesForm
from costs.models import Discount, Price
from costs.pricing import names
from costs.repricing_scope import Range, Scope
from ctxkit import money

MAX_RANGES = 200
USUAL_RATES = range(money.to_nanos("0.005"), money.to_nanos(1000) + 1)
RATES = ["input_nanos", "output_nanos", "cache_read_nanos", "cache_write_5m_nanos", "cache_write_1h_nanos"]


class PercentInput(forms.DecimalField):
    def to_python(self, value: object) -> Any:
        return super().to_python(str(value or "").strip().removesuffix("%").strip().replace(",", "."))


class PriceForm(forms.ModelForm[Price]):
    """Asks to confirm a figure that looks like the wrong unit, since a blocking budget would act on it."""

    confirmed = forms.BooleanField(label="These unusual rates are right", required=False)

    class Meta:
        model = Price
        fields = [
            "model",
            "starts_on",
            "ends_on",
            *RATES,
            "web_search_nanos",
            "long_prompt_tokens",
            "long_input_percent",
            "long_output_percent",
        ]
        widgets = {name: forms.DateInput({"type": "date"}, "%Y-%m-%d") for name in ("starts_on", "ends_on")}

    needs_confirmation = False

    def clean_model(self) -> str:
        return names.typed(self.cleaned_data["model"])

    def clean(self) -> None:
        super().clean()
        self.warnings = {name: warning for name in RATES if (warning := self._warning(name))}
        self.needs_confirmation = bool(self.warnings)
        if not self.cleaned_data.get("confirmed"):
            for name, warning in self.warnings.items():
                self.add_error(name, f"{warning} Correct it, or tick “{self.fields['confirmed'].label}”.")

    def _warning(self, name: str) -> str | None:
        nanos = self.cleaned_data.get(name)
        if nanos is None or nanos in USUAL_RATES or name not in self.changed_data:
            return None
        if nanos > USUAL_RATES[-1]:
            return f"{money.display(nanos)} for a million tokens is far above any list price."
        if not nanos:
            return "That makes these tokens free."
        return f"The unit is a million tokens. If this is for one token, enter {money.exact(nanos * 10**6)}."


class DiscountForm(forms.ModelForm[Discount]):
    percent = PercentInput(
        label="Percent off",
        min_value=0,
        max_value=Decimal("99.99"),
        decimal_places=2,
        widget=forms.TextInput({"inputmode": "decimal"}),
        help_text="15 for 15% off. 0 leaves one model out of a wider discount.",
    )

    class Meta:
        model = Discount
        fields = ["model", "starts_on", "ends_on"]
        widgets = PriceForm.Meta.widgets

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if self.instance.pk:
            self.initial["percent"] = self.instance.percent

    def clean_model(self) -> str:
        if (model := names.typed(self.cleaned_data["model"])) and not names.is_billed_by_anthropic(model):
            raise forms.ValidationError("Anthropic does not bill this model. Give it a price of your own.")
        return names.parse(model).plain

    def clean_percent(self) -> Decimal:
        percent: Decimal = self.cleaned_data["percent"]
        self.instance.basis_points = int(percent * 100)
        return percent


class RepriceForm(DatesForm):
    model = forms.CharField(required=False, max_length=255, widget=forms.TextInput({"placeholder": "Any"}))
    unpriced = forms.BooleanField(label="Only calls with no price", required=False)
    also = forms.TypedMultipleChoiceField(
        required=False,
        coerce=Range.parse,
        widget=forms.CheckboxSelectMultiple,
        error_messages={"invalid_choice": "A further range in this link is not valid."},
    )

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self.fields["also"].choices = list(_range_choices(data.getlist("also")))  # type: ignore[attr-defined]

    @property
    def scope(self) -> Scope:
        data = self.cleaned_data
        return Scope(self.first, self.last, data["model"], data["unpriced"], tuple(data["also"]))


def _range_choices(texts: list[str]) -> Iterator[tuple[str, str]]:
    """Further ranges come only from a link. Each can be unticked."""
    for text in texts[:MAX_RANGES]:
        with suppress(ValueError):
            each = Range.parse(text)
            days = f"{date(each.first, 'M j, Y')} to {date(each.last, 'M j, Y')}"
            yield text, f"Also {days}, {each.model or 'every model'}"
