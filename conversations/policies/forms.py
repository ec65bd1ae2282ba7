from django import forms

from conversations.models import Conversation, Policy
from conversations.summaries import prompts


class PolicyForm(forms.ModelForm[Policy]):
    CONTEXT = ["name", "strategy", "token_budget", "max_turns", "max_messages", "placement", "cache"]

    class Meta:
        model = Policy
        fields = [
            "name",
            "strategy",
            "token_budget",
            "max_turns",
            "max_messages",
            "placement",
            "cache",
            "summary_model",
            "summarise_after_tokens",
            "summarise_after_messages",
            "always_summarise",
            "summary_prompt",
        ]
        widgets = {"summary_prompt": forms.Textarea({"rows": 12, "placeholder": prompts.SUMMARY})}

    def context_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name in self.CONTEXT]

    def summary_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in self.CONTEXT]


class AssignForm(forms.Form):
    policy = forms.ModelChoiceField(
        Policy.objects.order_by("name"), required=False, empty_label="The default"
    )

    def save(self, conversation: Conversation) -> None:
        conversation.policy = self.cleaned_data["policy"]
        conversation.save(update_fields=["policy"])
