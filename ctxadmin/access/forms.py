from django import forms
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.models import User

from ctxadmin.access import roles
from ctxadmin.models import ApiKey

ROLE_CHOICES = [(name, name.capitalize()) for name in roles.ROLES]


class PersonForm(UserCreationForm[User]):
    role = forms.ChoiceField(choices=ROLE_CHOICES, initial="viewer")

    def __init__(self, data: dict[str, str] | None = None) -> None:
        super().__init__(data)
        self.fields["username"].widget.attrs.pop("autofocus")
        for field in self.fields.values():
            field.help_text = ""


class RoleForm(forms.Form):
    role = forms.ChoiceField(choices=[*ROLE_CHOICES, ("", "No access")], required=False)


class KeyForm(forms.ModelForm[ApiKey]):
    class Meta:
        model = ApiKey
        fields = ["name", "scope"]
        help_texts = {
            "name": "What will use it, such as support-bot.",
            "scope": "A record-only key adds calls and messages and checks budgets. It reads no transcript.",
        }
