from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from django import forms

from costs.alerts import slack
from costs.models import Alert, Delivery, Endpoint

KINDS = [(kind.value, kind.label) for kind in Alert.Kind if kind != Alert.Kind.TEST]


def validate_url(url: str) -> None:
    """Django's validator refuses a host with no dot, as services in a container network have."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and len(url.split()) == 1:
            return
    raise forms.ValidationError("Give a whole URL, which begins with https:// or http://.")


class ChannelForm(forms.ModelForm[Endpoint]):
    url = forms.CharField(
        label="URL",
        max_length=2000,
        validators=[validate_url],
        help_text="For Slack, that of an incoming webhook. It is not shown again.",
        widget=forms.TextInput({"autocomplete": "off", "spellcheck": "false"}),
    )
    kinds = forms.MultipleChoiceField(
        choices=KINDS,
        label="Gets",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="With none ticked, the channel is paused.",
    )

    class Meta:
        model = Endpoint
        fields = ["name", "channel", "url"]
        help_texts = {"name": "As it shows beside each alert, such as #bot-alerts."}
        error_messages = {"name": {"unique": "Another channel has this name."}}

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.initial["url"] = ""
        self.initial["channel"] = self.instance.channel or Delivery.Channel.SLACK
        self.initial["kinds"] = [kind for kind, _ in KINDS if kind not in self.instance.muted_kinds]
        self.fields["channel"].widget.choices = Endpoint.CHANNELS
        if self.instance.pk:
            self.fields["channel"].disabled = True
            self.fields["url"].required = False
            self.fields["url"].help_text = f"Empty: keep the one at {self.instance.host}."

    def clean_url(self) -> str:
        url: str = self.cleaned_data["url"] or self.instance.url
        if self.cleaned_data.get("channel") == Delivery.Channel.SLACK and not slack.URL.fullmatch(url):
            raise forms.ValidationError(
                "A Slack incoming webhook's URL looks like https://hooks.slack.com/services/T…/B…/…"
            )
        return url

    def save(self, commit: bool = True) -> Endpoint:
        self.instance.muted_kinds = [kind for kind, _ in KINDS if kind not in self.cleaned_data["kinds"]]
        return super().save(commit)
