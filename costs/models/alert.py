from typing import Self

from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from costs.models.budget import Period, Spender


class AlertQuerySet(models.QuerySet["Alert"]):
    def waiting(self) -> Self:
        return self.filter(state=Alert.State.PENDING)

    def failed(self) -> Self:
        """Those that were refused for at least one recipient, and are no longer tried."""
        return self.filter(state__in=[Alert.State.FAILED, Alert.State.PARTIAL])

    def undelivered(self) -> Self:
        return self.filter(is_sample=False).exclude(state=Alert.State.SENT)

    def open(self) -> Self:
        """Those that ask for someone's attention, and have not had it."""
        return self.filter(acknowledged_at=None).exclude(kind__in=[Alert.Kind.DAILY, Alert.Kind.TEST])

    def acknowledge(self, username: str) -> int:
        return self.filter(acknowledged_at=None).update(
            acknowledged_at=timezone.now(), acknowledged_by=username
        )


class Alert(models.Model):
    """Something that an operator must hear of. Sending it is a separate step: see `Delivery`."""

    class Kind(models.TextChoices):
        USER = "user", "User's budget"
        INSTALLATION = "installation", "Installation's budget"
        APP = "app", "App's budget"
        TAG = "tag", "Tag's budget"
        SILENCE = "silence", "Silent bot"
        SPIKE = "spike", "Spend spike"
        CACHE = "cache", "Fall in cache hits"
        ERRORS = "errors", "Rise in errors"
        INVOICE = "invoice", "Invoice gap"
        DAILY = "daily", "Daily digest"
        TEST = "test", "Test"

    class State(models.TextChoices):
        PENDING = "pending", "Waiting"
        SENT = "sent"
        PARTIAL = "partial", "Partly sent"
        UNCONFIRMED = "unconfirmed"
        FAILED = "failed", "Refused"
        UNSENT = "unsent", "Not sent"

    kind = models.CharField(max_length=12, choices=Kind)
    budget = models.ForeignKey("costs.Budget", models.SET_NULL, null=True, blank=True, db_index=False)
    user_id = models.CharField(max_length=255, blank=True, db_index=True)
    period = models.CharField(max_length=5, choices=Period, default=Period.DAY)
    starts_on = models.DateField(default=timezone.localdate, help_text="The period's first day.")
    threshold = models.PositiveIntegerField(default=0, help_text="Percent of the limit.")
    spent_nanos = models.BigIntegerField(default=0)
    limit_nanos = models.BigIntegerField(default=0)
    blocks = models.BooleanField(default=False, help_text="The budget blocks calls at its limit.")
    fallback_model = models.CharField(max_length=255, blank=True, help_text="Where blocked calls go instead.")
    app = models.CharField(max_length=255, blank=True)
    tag_key = models.CharField(max_length=255, blank=True)
    tag_value = models.CharField(max_length=255, blank=True)
    last_call_at = models.DateTimeField(null=True, blank=True)
    details = models.JSONField(null=True, blank=True, help_text="The mail's lists, kept from its first try.")
    anomaly = models.JSONField(
        null=True, blank=True, help_text="What was unusual: `title`, `evidence`, `cause`, `path`, `figures`."
    )
    is_sample = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    recipients = models.JSONField(default=list, blank=True)
    state = models.CharField(
        max_length=12, choices=State, default=State.PENDING, help_text="Sums up its deliveries."
    )
    resends = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)
    acknowledged_at = models.DateTimeField(null=True, blank=True)
    acknowledged_by = models.CharField(max_length=150, blank=True)

    objects = AlertQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=[
                    "budget",
                    "starts_on",
                    "user_id",
                    "tag_value",
                    "period",
                    "limit_nanos",
                    "threshold",
                    "is_sample",
                ],
                name="one_alert_a_threshold",
            ),
            models.UniqueConstraint(
                fields=["app", "last_call_at"], condition=Q(kind="silence"), name="one_alert_a_silence"
            ),
            models.UniqueConstraint(fields=["starts_on"], condition=Q(kind="daily"), name="one_digest_a_day"),
            models.UniqueConstraint(
                fields=["kind", "app", "starts_on", "is_sample"],
                condition=Q(anomaly__isnull=False),
                name="one_alert_an_anomaly",
            ),
        ]
        indexes = [models.Index(fields=["state"], name="alert_state")]

    def __str__(self) -> str:
        return f"{self.get_kind_display()}, {self.starts_on}"

    def get_absolute_url(self) -> str:
        return reverse("costs:alert", args=[self.pk])

    @property
    def spender(self) -> Spender:
        """Whose budget it is about, if it is about one."""
        return Spender(self.user_id, self.app, self.tag_key, self.tag_value)

    @property
    def needs_attention(self) -> bool:
        return self.kind not in (self.Kind.DAILY, self.Kind.TEST)

    @property
    def is_waiting(self) -> bool:
        return self.state == self.State.PENDING
