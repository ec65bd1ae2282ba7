from typing import Any

from django import forms

from conversations.context import STRATEGIES, Settings
from conversations.models import Policy
from conversations.models.policy import MAX_SETTING
from conversations.policies.schemas import SettingsIn


def _amount(label: str, placeholder: str) -> forms.IntegerField:
    widget = forms.NumberInput({"placeholder": placeholder})
    return forms.IntegerField(label=label, required=False, min_value=1, max_value=MAX_SETTING, widget=widget)


class TrialForm(forms.Form):
    message = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 3}),
        help_text="Leave it empty and name a turn, to send that turn's own message again.",
    )
    strategy = forms.ChoiceField(
        required=False, choices=[("", "The conversation's policy"), *((name, name) for name in STRATEGIES)]
    )
    token_budget = _amount("Token budget", "The default")
    max_turns = _amount("Recent turns", "The default")
    turn = _amount("In place of turn", "After the last")

    def clean(self) -> dict[str, Any]:
        if not (self.errors or self.cleaned_data["message"] or self.cleaned_data["turn"]):
            self.add_error("message", "Write a message, or name a turn to send again.")
        return self.cleaned_data

    def settings(self, policy: Policy) -> Settings:
        chosen = {name: self.cleaned_data[name] or None for name in ("strategy", "token_budget", "max_turns")}
        # A trial is seldom repeated, so writing it to the prompt cache would only cost more.
        return SettingsIn(**chosen, cache=False).applied_to(policy)
