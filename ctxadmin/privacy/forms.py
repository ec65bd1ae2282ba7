from datetime import date, datetime, time

from django import forms
from django.db.models import QuerySet
from django.utils import timezone

from ctxadmin.models import AuditEntry
from ctxkit.inputs import MAX_ID_LENGTH


class DayField(forms.DateField):
    widget = forms.DateInput({"type": "date"})

    def validate(self, value: date | None) -> None:
        if value and not 1970 <= value.year < 3000:
            raise forms.ValidationError("Give a year from 1970 to 2999.")


class LogFilter(forms.Form):
    user = forms.CharField(
        label="User id",
        required=False,
        strip=False,
        max_length=MAX_ID_LENGTH,
        widget=forms.SearchInput({"placeholder": "Whose data"}),
    )
    actor = forms.CharField(label="Who", required=False, max_length=255)
    action = forms.ChoiceField(required=False, choices=[("", "Anything"), *AuditEntry.Action.choices])
    since = DayField(label="From", required=False)
    until = DayField(label="To", required=False)
    conversation = forms.UUIDField(required=False, widget=forms.HiddenInput)

    def entries(self) -> QuerySet[AuditEntry]:
        """Newest first."""
        log = AuditEntry.objects.order_by("-id")
        if not self.is_valid():
            return log.none()
        given = self.cleaned_data
        wanted = {
            "actor": given["actor"],
            "action": given["action"],
            "conversation_id": given["conversation"],
            "created_at__gte": given["since"] and _on(given["since"], time.min),
            "created_at__lte": given["until"] and _on(given["until"], time.max),
        }
        log = log.about(given["user"]) if given["user"] else log
        return log.filter(**{lookup: value for lookup, value in wanted.items() if value})


class ErasureForm(forms.Form):
    understood = forms.BooleanField(label="I understand that this cannot be undone")
    user = forms.CharField(strip=False, max_length=MAX_ID_LENGTH, widget=forms.HiddenInput)


def _on(day: date, at: time) -> datetime:
    return timezone.make_aware(datetime.combine(day, at))
