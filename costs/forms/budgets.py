from typing import Any

from django import forms

from costs.fields import ListInput
from costs.models import Budget, DailyTotal, ExcludedApp
from costs.models.budget import MAX_LISTED, MAX_THRESHOLD


def recipients_field() -> ListInput:
    return ListInput(
        forms.EmailField(),
        MAX_LISTED,
        label="Recipients",
        required=False,
        help_text="Addresses, with commas between. Empty: those in CTXADMIN_ALERT_EMAILS.",
    )


class BudgetForm(forms.ModelForm[Budget]):
    thresholds = ListInput(
        forms.IntegerField(min_value=1, max_value=MAX_THRESHOLD),
        MAX_LISTED,
        label="Alert at, %",
        required=False,
        help_text="Of each limit, such as 80, 100. Empty: no alerts.",
    )
    emails = recipients_field()

    class Meta:
        model = Budget
        fields = ["daily_nanos", "monthly_nanos", "thresholds", "emails", "block"]


class ExcludedAppsForm(forms.Form):
    apps = forms.MultipleChoiceField(label="Left out", required=False, widget=forms.CheckboxSelectMultiple)
    other = forms.CharField(label="An app with no calls yet", required=False, max_length=255)

    def __init__(self, data: Any = None) -> None:
        excluded = list(ExcludedApp.objects.values_list("name", flat=True))
        super().__init__(data, initial={"apps": excluded})
        used = DailyTotal.objects.exclude(app="").values_list("app", flat=True).distinct()
        self.fields["apps"].choices = [(app, app) for app in sorted({*used, *excluded})]  # type: ignore[attr-defined]

    @property
    def names(self) -> set[str]:
        return {*self.cleaned_data["apps"], self.cleaned_data["other"]} - {""}


class TestMailForm(forms.Form):
    recipients = recipients_field()
