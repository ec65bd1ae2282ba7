import uuid

from django.db import models
from django.db.models import Q
from django.utils import timezone

from ctxkit import leases


class Cancelled(Exception):
    """The job is no longer this worker's: it was cancelled, or its lease ran out."""


class Job(leases.Leased):
    """A piece of background work. This row is the record of it; the broker only wakes a worker."""

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"

    WAITING, WORKING = State.QUEUED, State.RUNNING
    ACTIVE = (WAITING, WORKING)

    kind = models.CharField(max_length=50)
    subject = models.CharField(max_length=255, help_text="What it works on, such as a conversation's id.")
    arguments = models.JSONField(default=dict, blank=True)
    queue = models.CharField(max_length=10)
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED)
    done = models.PositiveBigIntegerField(default=0)
    total = models.PositiveBigIntegerField(default=0)
    result = models.JSONField(null=True, blank=True)
    error = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = [
            # Two requests make one job.
            models.UniqueConstraint(
                fields=["kind", "subject"],
                condition=Q(state__in=["queued", "running"]),
                name="one_active_job",
            )
        ]
        indexes = [
            models.Index(fields=["state", "queue", "due_at"], name="job_next"),
            models.Index(fields=["subject", "kind"], name="job_of_subject"),
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.subject}"

    @property
    def is_active(self) -> bool:
        return self.state in self.ACTIVE

    def held(self) -> "models.QuerySet[Job]":
        """This row, for as long as this attempt has it."""
        return leases.held([self])

    def report(self, done: int, total: int) -> None:
        """Show progress, or raise `Cancelled`. Inside a transaction, that guards the work's own writes."""
        self.done, self.total = done, total
        if not self.held().update(done=done, total=total, due_at=leases.expiry()):
            raise Cancelled

    def cancel(self) -> None:
        active = Job.objects.filter(pk=self.pk, state__in=self.ACTIVE)
        active.update(state=self.State.CANCELLED, finished_at=timezone.now())


class Trigger(models.Model):
    """A note that a job must start after now. Writers only insert these, so none waits for another."""

    kind = models.CharField(max_length=50)
    subject = models.CharField(max_length=255)
    queue = models.CharField(max_length=10)

    def __str__(self) -> str:
        return f"{self.kind} {self.subject}"


class CacheClearing(models.Model):
    """The latest request that every process empty its caches. Its id is random, so no restore repeats it."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)

    def __str__(self) -> str:
        return str(self.id)
