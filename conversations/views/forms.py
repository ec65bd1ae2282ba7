"""What the transcript reads from its URL, and the list from its bulk form."""

from django import forms

from conversations import search
from conversations.models import Conversation

MAX_NUMBER = 10**9


class PlaceForm(forms.Form):
    """Where to open a transcript. A value that makes no sense is passed over, and the page says so."""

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
