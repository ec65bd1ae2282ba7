"""What operators type on the Summary tab."""

from typing import Any

from django import forms

from conversations.models import Conversation, Fact, MemoryItem
from conversations.summaries import versions
from conversations.summaries.memory.store import MAX_ITEM_CHARACTERS

MAX_BULK = 500


class SummaryForm(forms.Form):
    summary = forms.CharField(
        max_length=versions.MAX_CHARACTERS, widget=forms.Textarea({"rows": 16, "autofocus": True})
    )
    based_on = forms.IntegerField(required=False, min_value=1, widget=forms.HiddenInput)
    seen = forms.IntegerField(required=False, min_value=0, widget=forms.HiddenInput)

    def clean_summary(self) -> str:
        """Browsers send CRLF, which would show as a change on every line."""
        return str(self.cleaned_data["summary"]).replace("\r\n", "\n")


class MemoryForm(forms.Form):
    kind = forms.ChoiceField(choices=MemoryItem.Kind.choices)
    text = forms.CharField(
        max_length=MAX_ITEM_CHARACTERS, widget=forms.Textarea({"rows": 2, "autofocus": True})
    )
    seen = forms.CharField(required=False, widget=forms.HiddenInput)


class FactEditForm(forms.Form):
    text = forms.CharField(max_length=MAX_ITEM_CHARACTERS)
    seen = forms.CharField(required=False)


class CorrectionForm(forms.Form):
    value = forms.CharField(max_length=MAX_ITEM_CHARACTERS)
    text = forms.CharField(max_length=MAX_ITEM_CHARACTERS, required=False)
    seen = forms.CharField(required=False)
    action = forms.ChoiceField(choices=[("strike", "Strike out"), ("restore", "Restore")], required=False)

    def clean(self) -> dict[str, Any]:
        if not (self.errors or self.cleaned_data["action"] or self.cleaned_data["text"]):
            self.add_error("text", "Enter the right value, or strike the fact out.")
        return self.cleaned_data

    def corrected_value(self) -> str:
        """Empty to strike the fact out."""
        given = self.cleaned_data
        return str({"strike": "", "restore": given["value"]}.get(given["action"], given["text"]))


class FactForm(forms.ModelForm[Fact]):
    class Meta:
        model = Fact
        fields = ["text"]
        labels = {"text": "Add a fact"}
        widgets = {"text": forms.TextInput({"placeholder": "Refund of $40 promised by Friday"})}


class BulkForm(forms.Form):
    ids = forms.ModelMultipleChoiceField(
        Conversation.objects.select_related("policy").order_by("-last_updated"),
        error_messages={
            "required": "Tick the conversations to summarise first.",
            "invalid_choice": "One of those conversations no longer exists.",
        },
    )

    def clean_ids(self) -> list[Conversation]:
        chosen = list(self.cleaned_data["ids"])
        if len(chosen) > MAX_BULK:
            raise forms.ValidationError(f"A run takes up to {MAX_BULK} conversations, not {len(chosen)}.")
        return chosen
