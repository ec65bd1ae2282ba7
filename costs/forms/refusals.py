from django import forms
from django.db.models import QuerySet

from costs.forms.filters import DatesForm, text_field
from costs.models import Refusal
from costs.reports import refusals


class RefusalFilter(DatesForm):
    user = text_field(forms.TextInput)
    app = text_field(forms.TextInput)
    reason = forms.ChoiceField(required=False, choices=[("", "Any"), *Refusal.Reason.choices])
    cursor = forms.CharField(required=False)

    def refusals(self) -> QuerySet[Refusal]:
        columns = {"user": "user_id", "app": "app", "reason": "reason"}
        chosen = {column: value for name, column in columns.items() if (value := self.cleaned_data[name])}
        return refusals.between(self.first, self.last).filter(**chosen)
