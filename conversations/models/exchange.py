from django.db import models
from django.utils import timezone

from ctxkit.fields import OrderedJSONField


class Exchange(models.Model):
    """One model call in a conversation: what its request held, and its reply or its error."""

    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="exchanges")
    charge = models.OneToOneField("costs.Charge", models.SET_NULL, null=True, blank=True, related_name="+")
    reply = models.ForeignKey(
        "conversations.Message", models.SET_NULL, null=True, blank=True, related_name="+"
    )
    held = models.JSONField(default=list, help_text="Runs of stored messages, as [first id, last id].")
    extra = OrderedJSONField(default=dict, blank=True, help_text="Whatever else the request held.")
    model = models.CharField(max_length=255, blank=True)
    stop_reason = models.CharField(max_length=50, blank=True)
    latency_ms = models.PositiveIntegerField(null=True, blank=True)
    error = models.JSONField(null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["stop_reason", "conversation"], name="exchange_stop")]

    def __str__(self) -> str:
        return f"Call at {self.created_at:%Y-%m-%d %H:%M:%S}"
