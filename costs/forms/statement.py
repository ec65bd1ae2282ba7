from datetime import date
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.utils import timezone

from costs import ledger
from costs.models import Budget, TagTotal
from ctxkit import tags
from ctxkit.inputs import MAX_ID_LENGTH

# Those of these keys that calls have are the likeliest to say who pays.
USUAL_KEYS = ["tenant", "customer", "client", "team", "org"]


class StatementForm(forms.Form):
    month = forms.DateField(
        required=False,
        input_formats=["%Y-%m", "%Y-%m-%d", "%Y/%m", "%m/%Y", "%B %Y", "%b %Y"],
        widget=forms.DateInput({"type": "month", "placeholder": "YYYY-MM"}, "%Y-%m"),
        validators=[
            MinValueValidator(date(ledger.YEARS[0], 1, 1)),
            MaxValueValidator(date(ledger.YEARS[-1], 12, 31)),
        ],
        error_messages={"invalid": "Give the month as year and number, such as 2026-03."},
    )
    tag = forms.CharField(
        label="Tag key",
        required=False,
        strip=False,
        max_length=MAX_ID_LENGTH,
        widget=forms.TextInput({"list": "statement-keys", "placeholder": "None: by app"}),
    )

    def __init__(self, data: Any) -> None:
        super().__init__(data.copy())
        self.keys = tags.keys_in_use(TagTotal.objects.all())
        if "tag" not in data:
            self.data["tag"] = self._likeliest_key()  # type: ignore[index]

    def clean_month(self) -> date:
        month: date = (self.cleaned_data["month"] or timezone.localdate()).replace(day=1)
        self.data["month"] = f"{month:%Y-%m}"  # type: ignore[index]
        return month

    @property
    def group_by(self) -> str:
        return tags.GROUP_PREFIX + key if (key := self.cleaned_data["tag"]) else "app"

    def _likeliest_key(self) -> str:
        budgeted = (
            Budget.objects.filter(tag_key__in=self.keys).order_by("tag_key").values_list("tag_key", flat=True)
        )
        usual = [key for key in USUAL_KEYS if key in self.keys]
        return next(iter([*budgeted[:1], *usual, *self.keys]), "")
