from typing import Any

from django import forms
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.models import User
from django.http import HttpRequest
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from ctxadmin.access import roles
from ctxadmin.models import ApiKey
from ctxadmin.models.keys import MAX_NAME_LENGTH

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
            "scope": "A record-only key adds calls and messages and checks budgets. It reads no transcript. "
            "A gateway key only calls Claude through the gateway. A metrics key is for Prometheus.",
        }

    def issue(self, request: HttpRequest) -> tuple[ApiKey, str]:
        """Each rendering of a form has its own CSRF token, so only a reload gets the same key again."""
        assert isinstance(request.user, User)
        token = request.POST.get("csrfmiddlewaretoken")
        nonce = f"{request.session.session_key}:{token}" if token else ""
        return ApiKey.issue(**self.cleaned_data, created_by=request.user, nonce=nonce)


class GatewayKeyForm(KeyForm):
    prefix = "gateway"
    name = forms.CharField(label="App", max_length=MAX_NAME_LENGTH, help_text="Such as support-bot.")

    class Meta(KeyForm.Meta):
        fields = ["name"]

    def clean(self) -> dict[str, Any]:
        return self.cleaned_data | {"scope": ApiKey.Scope.GATEWAY}


class KeysForm(forms.Form):
    """Some keys, and the page to go back to."""

    keys = forms.ModelMultipleChoiceField(ApiKey.objects.select_related("created_by"), required=False)
    next = forms.CharField(required=False)

    def clean_next(self) -> str:
        url: str = self.cleaned_data["next"]
        return url if url.startswith("/") and url_has_allowed_host_and_scheme(url, None) else reverse("keys")
