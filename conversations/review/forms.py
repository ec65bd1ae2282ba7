from decimal import Decimal
from typing import Any

from django import forms
from django.contrib.auth.models import User

from conversations.models import Conversation, Flag, SavedFilter
from conversations.review import actions

MAX_NOTE_LENGTH = 5000
MAX_QUERY_LENGTH = 4000
MAX_ID = 2**63 - 1


class ReviewForm(forms.Form):
    """Every button saves all that was typed, so that moving on loses nothing."""

    flags = forms.ModelMultipleChoiceField(Flag.objects.none(), required=False)
    note = forms.CharField(required=False, max_length=MAX_NOTE_LENGTH)
    labels = forms.CharField(required=False, max_length=500)
    assignee = forms.ModelChoiceField(
        User.objects.none(), required=False, empty_label="Nobody", label="Assigned to"
    )
    assignee_was = forms.IntegerField(required=False, min_value=1, max_value=MAX_ID, widget=forms.HiddenInput)
    unlabel = forms.IntegerField(required=False, min_value=1, max_value=MAX_ID)
    probe = forms.IntegerField(required=False, min_value=1, max_value=MAX_ID)
    action = forms.ChoiceField(
        required=False, choices=[(each, each) for each in ("resolve", "reopen", "take", "next", "previous")]
    )

    def __init__(self, conversation: Conversation, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        fields: dict[str, Any] = self.fields
        fields["flags"].queryset = conversation.flags.all()
        fields["flags"].error_messages["invalid_choice"] = "A flag has gone since this page was drawn."
        fields["assignee"].queryset = actions.reviewers()

    def clean_labels(self) -> list[str]:
        labels = [label.strip() for label in self.cleaned_data["labels"].split(",")]
        if any(len(label) > 50 for label in labels):
            raise forms.ValidationError("A label has up to 50 characters. Put commas between labels.")
        return labels


class GroupForm(forms.Form):
    newest_flag = forms.IntegerField(min_value=1, max_value=MAX_ID)
    action = forms.ChoiceField(choices=[("resolve", "resolve"), ("take", "take")])


class SavedFilterForm(forms.ModelForm[SavedFilter]):
    query = forms.CharField(required=False, max_length=MAX_QUERY_LENGTH)

    class Meta:
        model = SavedFilter
        fields = ["name", "page", "query", "is_shared"]


class CapForm(forms.Form):
    cap = forms.DecimalField(
        label="Spend at most (USD)",
        initial=Decimal(1),
        min_value=Decimal("0.01"),
        max_value=10_000,
        decimal_places=2,
    )


class QuestionForm(CapForm):
    text = forms.CharField(
        label="A question that can be answered with yes or no",
        max_length=500,
        widget=forms.TextInput({"placeholder": "Was a refund promised?"}),
    )
    field_order = ["text", "cap"]
