from dataclasses import asdict
from itertools import takewhile
from typing import Any, cast

from django import forms
from django.conf import settings
from django.http import QueryDict

from conversations.context import STRATEGIES
from conversations.contextmap.forms import MapForm
from conversations.lab import candidates
from conversations.models import Conversation, LabResult, Policy
from conversations.models.policy import strategy_choices
from conversations.summaries import prompts
from ctxkit.errors import Refused


class PolicyForm(forms.ModelForm[Policy]):
    class Meta:
        model = Policy
        fields = [
            "name",
            "strategy",
            "token_budget",
            "max_turns",
            "max_messages",
            "max_tokens",
            "placement",
            "cache_ttl",
            "cache",
            "user_memory",
            "summary_model",
            "summarise_after_tokens",
            "summarise_after_messages",
            "always_summarise",
            "summary_prompt",
        ]
        widgets = {"summary_prompt": forms.Textarea({"rows": 12, "placeholder": prompts.SUMMARY})}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["summary_model"].widget.attrs["placeholder"] = settings.SUMMARY_MODEL

    def context_fields(self) -> list[forms.BoundField]:
        return list(takewhile(lambda field: field.name != "summary_model", self))

    def summary_fields(self) -> list[forms.BoundField]:
        return list(self)[len(self.context_fields()) :]


class AssignForm(forms.Form):
    """A saved policy, or a row of the context map. `shown` is the map's query string."""

    OPEN = "open"

    policy = forms.ChoiceField(required=False)
    open = forms.ChoiceField(choices=strategy_choices, required=False)
    shown = forms.CharField(required=False)

    def __init__(self, *args: Any, may_add: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        saved = Policy.objects.order_by("name").values_list("pk", "name")
        choices = [
            ("", "The default"),
            *saved,
            *([(self.OPEN, "The strategy that is open")] if may_add else []),
        ]
        cast(forms.ChoiceField, self.fields["policy"]).choices = choices

    @property
    def query(self) -> QueryDict:
        return QueryDict(self.data.get("shown", ""))

    @property
    def wants_a_row(self) -> bool:
        return bool(self.data.get("open")) or self.data.get("policy") == self.OPEN

    def save(self, conversation: Conversation) -> None:
        if self.wants_a_row:
            conversation.policy = self._of_row(conversation)
        else:
            pk = self.cleaned_data["policy"]
            conversation.policy = Policy.objects.filter(pk=pk).first() if pk else None
        conversation.save(update_fields=["policy"])

    def _of_row(self, conversation: Conversation) -> Policy:
        """The policy that has the row's settings, or a new one."""
        shown, base = MapForm(self.query), conversation.effective_policy
        strategy = self.cleaned_data["open"] or shown.given("strategy") or base.strategy
        if strategy not in STRATEGIES:
            raise Refused("That row is not a strategy. Open one that is, and assign it.")
        results = LabResult.objects.filter(pk=shown.given("lab"), replay__conversation=conversation)
        if (result := results.first()) and result.candidate.method == strategy:
            base = result.candidate.policy
        chosen = asdict(shown.settings(strategy, base))
        fields = candidates.settings_of(base) | chosen | {"cache_ttl": chosen["cache_ttl"] or ""}
        return candidates.saved_like(Policy(**fields))
