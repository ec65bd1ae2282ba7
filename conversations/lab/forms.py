"""What an operator chooses: a run's candidates, a probe, and the settings that probes are tried under."""

import re
import unicodedata
from typing import Any

from django import forms

from conversations.context import STRATEGIES
from conversations.lab import advice, candidates, runs
from conversations.lab.server_edits import DESCRIPTIONS
from conversations.models import LabCandidate, Policy, Probe

MAX_CONVERSATIONS = 5000
MAX_BUDGET = 2_000_000
MAX_TURNS = 100_000

_SIZE = re.compile(r"(\d{1,3}(?:,\d{3})+(?!\d)|\d{1,9}(?:\.\d{1,3}(?=k))?)(k?)(?:[\s,;、]+|$)")


class SizesField(forms.CharField):
    """Numbers as people type them: "2000 4000", "2,000, 4,000" or "2k, 4k"."""

    def __init__(self, min_value: int, max_value: int, **options: Any) -> None:
        super().__init__(required=False, max_length=200, **options)
        self.min_value, self.max_value = min_value, max_value

    def clean(self, value: Any) -> list[int]:
        text = unicodedata.normalize("NFKC", super().clean(value)).lower()
        if _SIZE.sub("", text):
            raise forms.ValidationError("Give whole numbers, with spaces between them.")
        return sorted({self._size(digits, thousands) for digits, thousands in _SIZE.findall(text)})

    def _size(self, digits: str, thousands: str) -> int:
        if "," in digits and all(int(group) >= self.min_value for group in digits.split(",")):
            raise forms.ValidationError(f"Is {digits} one number or several? Put spaces between numbers.")
        size = round(float(digits.replace(",", "")) * (1000 if thousands else 1))
        if not self.min_value <= size <= self.max_value:
            raise forms.ValidationError(f"{size:,} is outside {self.min_value:,} to {self.max_value:,}.")
        return size


def _strategies_field(**options: Any) -> forms.MultipleChoiceField:
    choices = [(name, name) for name in STRATEGIES]
    return forms.MultipleChoiceField(
        choices=choices, required=False, widget=forms.CheckboxSelectMultiple, **options
    )


class RunForm(forms.Form):
    limit = forms.IntegerField(
        label="At most, newest first", min_value=1, max_value=MAX_CONVERSATIONS, initial=runs.DEFAULT_LIMIT
    )
    policies = forms.ModelMultipleChoiceField(
        Policy.objects.filter(is_default=False).order_by("name"),
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    strategies = _strategies_field(initial=list(STRATEGIES))
    server_edits = forms.MultipleChoiceField(
        choices=LabCandidate.ServerEdit.choices,
        initial=LabCandidate.ServerEdit.values,
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    budgets = SizesField(
        100,
        MAX_BUDGET,
        label="Token budgets",
        initial="2000 4000 8000",
        help_text="For strategies that fill a budget. It includes the system prompt and tools.",
    )
    turns = SizesField(
        1,
        MAX_TURNS,
        label="Numbers of turns",
        help_text="For strategies that count turns. Empty: their defaults.",
    )
    uncached = forms.BooleanField(label="Also try each without cache markers", required=False)
    one_hour = forms.BooleanField(label="Also try each with one-hour cache entries", required=False)

    def described_server_edits(self) -> list[tuple[object, str]]:
        return list(zip(self["server_edits"], DESCRIPTIONS.values(), strict=True))

    def chosen_server_edits(self) -> list[LabCandidate]:
        return candidates.of_the_api(self.cleaned_data["server_edits"], self.cleaned_data["budgets"])

    def described_strategies(self) -> list[tuple[object, object]]:
        return list(zip(self["strategies"], STRATEGIES.values(), strict=True))

    def chosen(self) -> list[Policy]:
        data = self.cleaned_data
        swept = candidates.sweep(
            data["strategies"], data["budgets"], data["turns"], data["uncached"], data["one_hour"]
        )
        return [*data["policies"], *swept]


class AdviceForm(forms.Form):
    keep = forms.IntegerField(label="Keep at least", min_value=0, max_value=100)

    def __init__(self, keep: str | None) -> None:
        super().__init__({"keep": keep or advice.KEEP_PERCENT})
        offered = sorted({100, 99, 98, 95, 90, 80, self.keep_percent}, reverse=True)
        self.fields["keep"].widget = forms.Select(choices=[(each, f"{each}% of facts") for each in offered])

    @property
    def keep_percent(self) -> int:
        return int(self.cleaned_data["keep"]) if self.is_valid() else advice.KEEP_PERCENT


class ProbeForm(forms.ModelForm[Probe]):
    class Meta:
        model = Probe
        fields = ["question", "keywords"]
        labels = {"keywords": "Expected keywords"}
        widgets = {
            "question": forms.TextInput({"placeholder": "Which database did we choose, and why?"}),
            "keywords": forms.TextInput({"placeholder": "PostgreSQL|Postgres, transactions"}),
        }


class SetupForm(forms.Form):
    token_budget = forms.IntegerField(
        min_value=100,
        max_value=MAX_BUDGET,
        required=False,
        widget=forms.NumberInput({"placeholder": "Defaults"}),
    )
    max_turns = forms.IntegerField(
        label="Turns",
        min_value=1,
        max_value=MAX_TURNS,
        required=False,
        widget=forms.NumberInput({"placeholder": "Defaults"}),
    )
    strategies = _strategies_field()
