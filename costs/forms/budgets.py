from typing import Any

from django import forms

from costs import limits
from costs.fields import ListInput
from costs.models import Budget, DailyTotal, ExcludedApp, Spender
from costs.models.budget import MAX_LISTED, MAX_THRESHOLD
from ctxkit.inputs import MAX_ID_LENGTH

REPLACING_DEFAULTS = (Budget.Scope.USER, Budget.Scope.TAG)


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
    exempt = forms.BooleanField(
        label="No limit, whatever the default", required=False, help_text="Leave the limits empty."
    )

    class Meta:
        model = Budget
        fields = [
            "daily_nanos",
            "monthly_nanos",
            "calls_per_minute",
            "thresholds",
            "emails",
            "block",
            "fallback_model",
        ]

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.initial["exempt"] = self.may_exempt and self.instance.pk and self.instance.is_exemption

    @property
    def may_exempt(self) -> bool:
        """Only a budget that takes the place of a default has a use without a limit."""
        return getattr(self, "cleaned_data", {}).get("scope", self.instance.scope) in REPLACING_DEFAULTS

    def clean(self) -> None:
        super().clean()
        if self.errors:
            return
        budget = Budget(**{name: self.cleaned_data[name] for name in BudgetForm.Meta.fields})
        is_exempt = self.may_exempt and self.cleaned_data["exempt"]
        if budget.is_exemption and not is_exempt:
            self.add_error(
                "daily_nanos", "A budget needs a limit: for a day, for a month, or on calls a minute."
            )
        elif is_exempt and not budget.is_exemption:
            self.add_error("exempt", "Empty the limits, or untick this.")
        elif fault := limits.fault_of_fallback(budget):
            self.add_error("fallback_model", fault)


class SpenderForm(forms.Form):
    """Whose budget to open."""

    app = forms.CharField(required=False, max_length=MAX_ID_LENGTH)
    key = forms.CharField(required=False, max_length=MAX_ID_LENGTH)
    value = forms.CharField(required=False, max_length=MAX_ID_LENGTH)

    @property
    def budget(self) -> Budget | None:
        if not self.is_valid():
            return None
        app, key, value = (self.cleaned_data[name] for name in ("app", "key", "value"))
        if key and not value:  # Elsewhere a tag is typed in one box, as key:value.
            key, _, value = (part.strip() for part in key.partition(":"))
        if key:
            return limits.named(Budget.Scope.TAG, Spender.tag(key, value))
        return limits.named(Budget.Scope.APP, Spender(app=app)) if app else None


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
