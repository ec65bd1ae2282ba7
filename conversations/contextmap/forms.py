"""What the context map reads from its URL."""

from dataclasses import replace
from typing import Any

from django import forms

from conversations import search
from conversations.context import STRATEGIES, Settings
from conversations.context.pauses import LIFETIMES
from conversations.models import LabCandidate, Policy
from conversations.models.policy import MAX_SETTING

SENT = "sent"  # The row of the recorded call.
ROWS = [*((name, name) for name in STRATEGIES), (SENT, "really sent"), *LabCandidate.ServerEdit.choices]
CACHING = [("", "As policy"), ("on", "On"), ("5m", "5 minutes"), ("1h", "1 hour"), ("off", "Off")]
VIEWS = [("chat", "Readable"), ("json", "JSON"), ("curl", "curl"), ("python", "Python")]


def _amount(label: str, placeholder: str = "Defaults") -> forms.IntegerField:
    widget = forms.NumberInput({"placeholder": placeholder})
    return forms.IntegerField(label=label, min_value=1, max_value=MAX_SETTING, widget=widget)


def _key(label: str | None = None) -> forms.IntegerField:
    return forms.IntegerField(label=label, min_value=1, max_value=2**63 - 1)


class MapForm(forms.Form):
    """Every field may be left out. One that makes no sense is ignored, and the page says so."""

    turn = _amount("Turn")
    upto = _amount("Messages")
    call = _key()
    lab = _key("Lab result")
    probe = _key()
    later = forms.BooleanField()  # Whether to send what operators wrote after this turn.
    token_budget = _amount("Token budget")
    max_turns = _amount("Turns kept")
    max_messages = _amount("Messages kept", "Any")
    cache = forms.ChoiceField(label="Prompt cache", choices=CACHING)
    message = forms.CharField(
        label="Next message",
        max_length=4000,
        widget=forms.TextInput({"placeholder": "Try what the user says next"}),
    )
    find = forms.CharField(
        max_length=search.MAX_QUERY_LENGTH, widget=forms.SearchInput({"placeholder": "A fact, such as an id"})
    )
    strategy = forms.ChoiceField(choices=ROWS)
    compare = forms.ChoiceField(choices=ROWS)
    view = forms.ChoiceField(choices=VIEWS)

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        for field in self.fields.values():
            field.required = False
        self.is_valid()

    def given(self, name: str) -> Any:
        return self.cleaned_data.get(name) or None

    @property
    def carried(self) -> dict[str, Any]:
        """What links have set, which the controls must not lose."""
        return {
            name: self.given(name)
            for name in ("upto", "call", "lab", "probe", "later", "strategy", "compare", "view")
            if self.given(name)
        }

    def settings(self, strategy: str, policy: Policy) -> Settings:
        """The policy's for its own strategy, or else the defaults, with the sizes that the strategy uses."""
        settings = policy.settings()
        if strategy != policy.strategy or self.given("probe"):  # Probes try each strategy at its defaults.
            settings = replace(
                policy.settings_for(strategy), cache=policy.cache or STRATEGIES[strategy].cache
            )
        turns, messages = self.given("max_turns"), self.given("max_messages")
        if STRATEGIES[strategy].token_budget and self.given("token_budget"):
            settings = replace(settings, token_budget=self.given("token_budget"))
        if STRATEGIES[strategy].max_turns and (turns or messages):
            settings = replace(settings, max_turns=turns, max_messages=messages)
        if (caching := self.given("cache")) in LIFETIMES:
            settings = replace(settings, cache_ttl=caching)
        return replace(settings, cache=caching != "off") if caching else settings
