from itertools import takewhile
from typing import Any

from django import forms
from django.conf import settings

from conversations.models import Conversation, Policy
from conversations.summaries import prompts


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
    policy = forms.ModelChoiceField(
        Policy.objects.order_by("name"), required=False, empty_label="The default"
    )

    def save(self, conversation: Conversation) -> None:
        conversation.policy = self.cleaned_data["policy"]
        conversation.save(update_fields=["policy"])
