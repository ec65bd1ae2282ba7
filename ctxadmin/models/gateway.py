from datetime import timedelta

from django.db import models
from django.utils import timezone

REPORT_INTERVAL = timedelta(seconds=10)


class GatewaySpool(models.Model):
    """What the gateways of one data folder last said about their spool."""

    name = models.CharField(max_length=255, unique=True, help_text="The machine and the folder.")
    seen_at = models.DateTimeField()
    in_flight = models.IntegerField(default=0)
    waiting = models.IntegerField(default=0)
    bad = models.IntegerField(default=0)
    size = models.BigIntegerField(default=0)
    limit = models.BigIntegerField(default=0)
    oldest_at = models.DateTimeField(null=True, help_text="When the call that has waited longest began.")
    faults = models.JSONField(default=dict, help_text="For each kind, how many calls it met, and when last.")

    def __str__(self) -> str:
        return self.name

    @property
    def is_alive(self) -> bool:
        return timezone.now() - self.seen_at < 4 * REPORT_INTERVAL

    @property
    def megabytes(self) -> float:
        return self.size / 1_000_000

    @property
    def limit_megabytes(self) -> int:
        return self.limit // 1_000_000


class BatchRequest(models.Model):
    """One request of a batch that went through the gateway. Its result names neither it nor its user."""

    batch_id = models.CharField(max_length=255)
    custom_id = models.CharField(max_length=255)
    user_id = models.CharField(max_length=255, db_index=True)
    labels = models.JSONField(help_text="Its session, app, agent, tags and model.")
    params = models.JSONField(
        null=True, help_text="Null once it is recorded, or if its app keeps usage only."
    )
    created_at = models.DateTimeField(db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["batch_id", "custom_id"], name="one_batch_request")]

    def __str__(self) -> str:
        return f"{self.batch_id}: {self.custom_id}"

    @property
    def is_recorded(self) -> bool:
        """The row then names nobody, and only keeps its result from being recorded again."""
        return not self.user_id
