"""Forms for the transcript's query string and the list's bulk actions."""

from django import forms

from conversations import search
from conversations.models import Conversation

MAX_NUMBER = 10**9


class PositionForm(forms.Form):
    """Where to open a transcript. An invalid value is ignored, and the page shows its error."""

    q = forms.CharField(label="Find", required=False, max_length=search.MAX_QUERY_LENGTH)
    at = forms.IntegerField(label="Message", required=False, min_value=0, max_value=MAX_NUMBER)
    turn = forms.IntegerField(required=False, min_value=1, max_value=MAX_NUMBER)
    charge = forms.IntegerField(required=False, min_value=1, max_value=MAX_NUMBER**2)

    @property
    def query(self) -> str:
        self.is_valid()
        return str(self.cleaned_data.get("q", ""))


class ArchiveForm(forms.Form):
    ids = forms.ModelMultipleChoiceField(
        Conversation.objects.only("pk"), error_messages={"required": "Select at least one conversation."}
    )
    restore = forms.BooleanField(required=False)
