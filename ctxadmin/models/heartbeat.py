from datetime import timedelta

from django.db import models
from django.utils import timezone

INTERVAL = timedelta(seconds=10)
SCHEDULE = "schedule"


class Heartbeat(models.Model):
    """When a worker was last alive, or when a tick from beat last came through the broker."""

    name = models.CharField(max_length=255, unique=True)
    service = models.CharField(max_length=20, help_text="The queue that it serves, or “schedule”.")
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name

    @staticmethod
    def record(name: str, service: str) -> None:
        beat = Heartbeat(name=name, service=service, seen_at=timezone.now())
        Heartbeat.objects.bulk_create(
            [beat], update_conflicts=True, unique_fields=["name"], update_fields=["seen_at"]
        )

    @property
    def is_alive(self) -> bool:
        return timezone.now() - self.seen_at < 4 * INTERVAL
