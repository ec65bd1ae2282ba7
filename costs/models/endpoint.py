import base64
import secrets
from urllib.parse import urlsplit

from django.db import models
from django.urls import reverse

from costs.models.delivery import Delivery


def new_secret() -> str:
    """A signing secret in the form that Standard Webhooks libraries take."""
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


class Endpoint(models.Model):
    """A Slack channel or a signed webhook that alerts are posted to. The pages call it a channel."""

    CHANNELS = [(each.value, each.label) for each in Delivery.Channel if each != Delivery.Channel.EMAIL]

    name = models.CharField(max_length=100, unique=True)
    channel = models.CharField("kind", max_length=10, choices=CHANNELS)
    url = models.CharField("URL", max_length=2000, help_text="It may hold a token, so no page shows it.")
    secret = models.CharField(max_length=100, default=new_secret, editable=False)
    muted_kinds = models.JSONField(
        default=list, blank=True, help_text="The kinds of alert that it does not get."
    )

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("costs:channel", args=[self.pk])

    def last_delivery(self) -> Delivery | None:
        return self.deliveries.exclude(tried_at=None).order_by("tried_at", "pk").last()

    @property
    def host(self) -> str:
        """The part of the URL that is safe to show."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def is_signed(self) -> bool:
        return self.channel == Delivery.Channel.WEBHOOK
