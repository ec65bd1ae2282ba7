from datetime import datetime, timedelta
from typing import Self

from django.db import models
from django.utils import timezone

KEPT_FOR = timedelta(hours=6)
MESSAGES_KEPT_FOR = timedelta(minutes=30)


class KeptSpanQuerySet(models.QuerySet["KeptSpan"]):
    def expired(self) -> Self:
        now = timezone.now()
        return self.filter(
            models.Q(created_at__lt=now - KEPT_FOR)
            | models.Q(created_at__lt=now - MESSAGES_KEPT_FOR, events__isnull=False)
        )

    def of_user(self, user_id: str) -> Self:
        """The whole of each trace that names them."""
        return self.filter(trace__in=KeptSpan.objects.filter(user_id=user_id).values("trace"))

    def begun_before(self, time: datetime) -> Self:
        """A sender may deliver spans long after they ended."""
        return self.filter(summary__start__gt=0, summary__start__lt=int(time.timestamp()) * 10**9)


class KeptSpan(models.Model):
    """What a span has said, for those of its trace that come later. A span's own messages are not kept."""

    key = models.CharField(max_length=255, unique=True)
    trace = models.CharField(max_length=64, db_index=True)
    user_id = models.CharField(max_length=255, blank=True, help_text="Whom it names, for erasure.")
    call_key = models.CharField(max_length=255, blank=True, help_text="Of the charge or failure it reported.")
    twin_mark = models.CharField(
        max_length=16, blank=True, help_text="Finds a span of the same call in another trace."
    )
    summary = models.JSONField(help_text="Its parent, times, labels and usage.")
    filed = models.JSONField(null=True, blank=True, help_text="The labels that its call is recorded under.")
    events = models.JSONField(
        null=True, blank=True, help_text="A log record's message, until its span comes."
    )
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    objects = KeptSpanQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["call_key"], condition=models.Q(call_key__gt=""), name="kept_span_call"),
            models.Index(fields=["twin_mark"], condition=models.Q(twin_mark__gt=""), name="kept_span_twin"),
        ]

    def __str__(self) -> str:
        return self.key
