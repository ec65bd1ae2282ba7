from django import forms

from costs.reports.selection import Selection

PERIODS = {1: "Today", 7: "7 days", 30: "30 days", 365: "12 months"}
DEFAULT_DAYS = 30


class PeriodForm(forms.Form):
    days = forms.TypedChoiceField(choices=PERIODS, coerce=int, required=False)

    @property
    def chosen(self) -> int:
        return (self.is_valid() and self.cleaned_data["days"]) or DEFAULT_DAYS

    @property
    def selection(self) -> Selection:
        return Selection.last_days(self.chosen)
