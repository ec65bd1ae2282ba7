from datetime import timedelta
from typing import Any

from django import forms
from django.db.models import Max

from costs.forms.filters import DEFAULT_DAYS, DatesForm
from costs.invoice import console_export
from costs.invoice.billed import Bill
from costs.models import InvoiceDay
from ctxkit.errors import Refused


class InvoiceFilterForm(DatesForm):
    """Without dates, the last 30 days up to the latest that has been read."""

    gaps = forms.BooleanField(label="Only gaps", required=False)
    page = forms.IntegerField(required=False, min_value=1, max_value=10**6)

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self.latest = InvoiceDay.objects.aggregate(day=Max("day"))["day"]
        if self.latest and not (data.get("from") or data.get("to")):
            self.set_dates(self.latest - timedelta(days=DEFAULT_DAYS - 1), self.latest)


class ExportForm(forms.Form):
    file = forms.FileField(
        label="The Console's cost export", widget=forms.FileInput({"accept": ".csv,.tsv,.txt"})
    )

    def clean_file(self) -> Bill:
        try:
            return console_export.read(self.cleaned_data["file"])
        except Refused as error:
            raise forms.ValidationError(f"{error} Nothing was stored.") from None
