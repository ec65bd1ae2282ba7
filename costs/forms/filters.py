"""The one filter that drives a page's charts, tables and export."""

from datetime import date, timedelta
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import Max, Min, QuerySet
from django.utils import timezone

from costs import change, ledger
from costs.models import Charge, DailyTotal, Period, Purpose
from costs.reports import groups, spellings
from costs.reports.charts import SPLITS
from costs.reports.selection import MAX_DAYS, NO_APP, Selection
from ctxkit import tags
from ctxkit.inputs import MAX_ID_LENGTH

DEFAULT_DAYS = 30


def day_field(label: str) -> forms.DateField:
    first, last = date(ledger.YEARS[0] - 1, 12, 31), date(ledger.YEARS.stop, 1, 1)
    return forms.DateField(
        label=label,
        required=False,
        widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"),
        validators=[MinValueValidator(first), MaxValueValidator(last)],
    )


def text_field(widget: type[forms.Widget]) -> forms.CharField:
    return forms.CharField(required=False, strip=False, max_length=MAX_ID_LENGTH, widget=widget)


class DatesForm(forms.Form):
    """`from` and `to`, which are the last 30 days unless given."""

    def __init__(self, data: Any) -> None:
        super().__init__(data.copy())
        self.fields |= {"from": day_field("From"), "to": day_field("To")}

    def set_dates(self, first: date, last: date) -> None:
        self.data["from"], self.data["to"] = str(first), str(last)  # type: ignore[index]

    def clean(self) -> None:
        if self.errors:
            return
        first = self.cleaned_data["from"]
        self.last = self.cleaned_data["to"] or max(timezone.localdate(), first or date.min)
        self.first = first or self.last - timedelta(days=DEFAULT_DAYS - 1)
        self.set_dates(self.first, self.last)
        if self.first > self.last:
            raise forms.ValidationError(
                f"The dates are the wrong way round: {self.first} is after {self.last}."
            )


class FilterForm(DatesForm):
    user = text_field(forms.TextInput)
    app = text_field(forms.Select)
    model = text_field(forms.Select)
    agent = text_field(forms.Select)
    tag = tags.FiltersField(required=False)
    group_by = forms.CharField(required=False, strip=False, widget=forms.TextInput({"list": "groupings"}))
    purpose = forms.ChoiceField(required=False, choices=[("", "Any"), *Purpose.choices])
    by = forms.ChoiceField(required=False, choices=SPLITS, widget=forms.HiddenInput)
    q = forms.CharField(label="Part of a user id", required=False, widget=forms.SearchInput)
    page = forms.IntegerField(required=False, min_value=1, max_value=10**6)
    unpriced = forms.BooleanField(label="No price", required=False)
    conversation = forms.UUIDField(required=False, widget=forms.HiddenInput)
    sort = forms.ChoiceField(required=False, choices={"cost": "Cost"}, widget=forms.HiddenInput)
    cursor = forms.CharField(required=False)

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        used = list(DailyTotal.objects.values_list("app", "model", "agent").distinct())
        menus = {
            "app": {app or NO_APP for app, _, _ in used},
            "model": set(spellings.shown_names(model for _, model, _ in used).values()),
            "agent": {agent for _, _, agent in used},
        }
        for name, values in menus.items():
            listed = sorted((values | {data.get(name, "")}) - {""})
            self.fields[name].widget.choices = [("", "Any"), *((value, value) for value in listed)]

    def clean_group_by(self) -> str:
        try:
            return groups.checked(self.cleaned_data["group_by"] or "agent")
        except ValueError as error:
            raise forms.ValidationError(f"You can {error}.") from None

    def clean(self) -> None:
        if not self.errors and not (self.cleaned_data["from"] or self.cleaned_data["to"]):
            self.cleaned_data["from"], self.cleaned_data["to"] = self.usual_dates()
        super().clean()
        if not self.errors and (days := (self.last - self.first).days + 1) > MAX_DAYS:
            raise forms.ValidationError(f"That is {days:,} days; a page shows at most {MAX_DAYS}.")

    def usual_dates(self) -> tuple[date | None, date | None]:
        """For a link that gives none. A conversation's calls are shown however old they are."""
        if conversation_id := self.cleaned_data["conversation"]:
            ends = Charge.objects.filter(conversation_id=conversation_id).aggregate(Min("day"), Max("day"))
            if last := ends["day__max"]:
                return max(ends["day__min"], last - timedelta(days=MAX_DAYS - 1)), last
        return None, None

    @property
    def selection(self) -> Selection:
        chosen = {name: self.cleaned_data[name] or None for name in ("app", "model", "purpose", "agent")}
        if chosen["app"] == NO_APP:
            chosen["app"] = ""
        user_id, with_tags = self.cleaned_data["user"] or None, tuple(self.cleaned_data["tag"])
        return Selection(self.first, self.last, user_id, tags=with_tags, **chosen)

    def charges(self) -> QuerySet[Charge]:
        charges = self.selection.charges()
        if self.cleaned_data["unpriced"]:
            charges = charges.filter(cost_nanos=None)
        if conversation_id := self.cleaned_data["conversation"]:
            charges = charges.filter(conversation_id=conversation_id)
        return charges

    @property
    def presets(self) -> dict[str, dict[str, str]]:
        today = timezone.localdate()
        yesterday = today - timedelta(days=1)
        ranges = {
            "Today": (today, today),
            "Yesterday": (yesterday, yesterday),
            "7 days": (today - timedelta(days=6), today),
            "30 days": (today - timedelta(days=29), today),
            "This month": (today.replace(day=1), today),
            "Last month": Period.MONTH.around(today.replace(day=1) - timedelta(days=1)),
        }
        return {label: {"first": str(first), "last": str(last)} for label, (first, last) in ranges.items()}


class ChangeForm(FilterForm):
    baseline_from = day_field("Baseline from")
    baseline_to = day_field("Baseline to")

    def usual_dates(self) -> tuple[date, date]:
        """The last week of whole days, since a part of today would pass for fewer calls."""
        today = timezone.localdate()
        has_history = DailyTotal.objects.filter(day__lt=today).exists()
        last = today - timedelta(days=1) if has_history else today
        return last - timedelta(days=6), last

    @property
    def baseline(self) -> Selection:
        return change.period_before(
            self.selection, self.cleaned_data["baseline_from"], self.cleaned_data["baseline_to"]
        )
