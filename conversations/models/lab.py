"""Runs of the strategy lab, and the questions that operators probe a conversation with."""

from functools import cached_property
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Count, Q
from django.urls import reverse
from django.utils import timezone

from conversations.context import keywords
from conversations.models.policy import Policy
from ctxkit.models import Job

REPLAY_JOB = "replay"
MAX_PROBES = 20


class LabRun(models.Model):
    """Some conversations, replayed under some candidates."""

    class State(models.TextChoices):
        RUNNING = "running"
        DONE = "done"
        CANCELLED = "cancelled"
        STOPPED = "stopped"

    selection = models.TextField(help_text="Which conversations were chosen, in words.")
    author = models.CharField(max_length=255, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    is_cancelled = models.BooleanField(default=False)
    is_sample = models.BooleanField(default=False, help_text="It replayed only demo data.")

    def __str__(self) -> str:
        return f"Run {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("lab:run", args=[self.pk])

    @property
    def jobs(self) -> models.QuerySet[Job]:
        return Job.objects.filter(kind=REPLAY_JOB, subject__startswith=f"{self.pk}:")

    @cached_property
    def progress(self) -> dict[str, int]:
        return self.replays.aggregate(done=Count("pk", filter=Q(is_done=True)), total=Count("pk"))

    @cached_property
    def state(self) -> State:
        # Jobs are read first: one that ends between the two queries has its replays counted.
        has_jobs = self.jobs.filter(state__in=Job.ACTIVE).exists()
        if self.progress["done"] == self.progress["total"]:
            return self.State.DONE
        if self.is_cancelled:
            return self.State.CANCELLED
        return self.State.RUNNING if has_jobs else self.State.STOPPED

    @property
    def error(self) -> str:
        failed = self.jobs.filter(state=Job.State.FAILED).order_by("pk").last()
        return failed.error if failed else ""


class LabCandidate(models.Model):
    """A policy as it stood when the run began. A run's first is full history, the baseline."""

    class ServerEdit(models.TextChoices):
        COMPACTION = "compaction", "API compaction"
        TOOL_CLEARING = "tool_clearing", "API tool-result clearing"

    run = models.ForeignKey(LabRun, models.CASCADE, related_name="candidates")
    name = models.CharField(max_length=200)
    settings = models.JSONField(help_text="The policy's fields.")
    server_edit = models.CharField(
        max_length=20,
        choices=ServerEdit,
        blank=True,
        help_text="What the API does to full history once it is over the token budget.",
    )

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("lab:candidate", args=[self.pk])

    @property
    def policy(self) -> Policy:
        """Not saved."""
        return Policy(name=self.name, **self.settings)

    @property
    def method(self) -> str:
        """The name of its strategy, or of what the API does in place of one."""
        return self.server_edit or str(self.settings["strategy"])


class LabReplay(models.Model):
    """One conversation in a run, with what really happened in it. Until it is done, it is pending work."""

    run = models.ForeignKey(LabRun, models.CASCADE, related_name="replays", db_index=False)
    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="+")
    batch = models.PositiveIntegerField(help_text="One job replays one batch.")
    is_done = models.BooleanField(default=False)
    calls = models.PositiveIntegerField(default=0)
    needed = models.PositiveIntegerField(default=0, help_text="Facts that replies reused.")
    is_untimed = models.BooleanField(default=False, help_text="Its messages came without their times.")
    billed_calls = models.PositiveIntegerField(default=0, help_text="Calls with a recorded, priced charge.")
    billed_nanos = models.BigIntegerField(default=0)
    side_calls = models.PositiveIntegerField(default=0, help_text="Charged calls outside the main thread.")
    unpriced_side_calls = models.PositiveIntegerField(default=0)
    side_nanos = models.BigIntegerField(default=0)
    unseen_tokens = models.BigIntegerField(default=0, help_text="Billed in prompts, but never recorded.")
    unreplayed_calls = models.PositiveIntegerField(
        default=0, help_text="Charged calls of the main thread whose reply is not in the transcript."
    )
    sent_needed = models.PositiveIntegerField(default=0, help_text="Needed by calls with a recorded request.")
    sent_missed = models.PositiveIntegerField(default=0, help_text="Of those, missing from the request.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "conversation"], name="one_replay_per_run")]

    def __str__(self) -> str:
        return f"Run {self.run_id}, conversation {self.conversation_id}"


class LabResult(models.Model):
    """How one candidate did on one conversation."""

    replay = models.ForeignKey(LabReplay, models.CASCADE, related_name="results")
    candidate = models.ForeignKey(LabCandidate, models.CASCADE, related_name="results", db_index=False)
    input_tokens = models.BigIntegerField(help_text="All prompt tokens, cached or not.")
    cache_read_tokens = models.BigIntegerField()
    cache_write_tokens = models.BigIntegerField()
    output_tokens = models.BigIntegerField()
    peak_tokens = models.BigIntegerField()
    overflows = models.PositiveIntegerField(help_text="Turns with a prompt larger than the model's window.")
    cost_nanos = models.BigIntegerField(null=True, help_text="All in. Empty: a model has no price.")
    overhead_nanos = models.BigIntegerField(null=True, help_text="Summary and memory calls, estimated.")
    billed_calls_nanos = models.BigIntegerField(null=True, help_text="The cost of the really billed calls.")
    pays_from_turn = models.PositiveIntegerField(null=True)
    missed = models.PositiveIntegerField()
    misses = models.JSONField(default=list)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["candidate", "replay"], name="one_result_per_replay")]

    def __str__(self) -> str:
        return f"Result {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("lab:misses", args=[self.replay.conversation_id, self.pk])

    @property
    def facts_kept(self) -> float | None:
        return 1 - self.missed / self.replay.needed if self.replay.needed else None


class Probe(models.Model):
    """A question that the bot should be able to answer, and the words that a right answer has."""

    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="probes")
    question = models.CharField(max_length=500)
    keywords = models.CharField(
        max_length=500, help_text="Separate them with commas, and other wordings of one with |."
    )
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.question

    def save(self, *args: Any, **kwargs: Any) -> None:
        # Answers to another question would be scored as answers to this one.
        ProbeAnswer.objects.filter(probe=self.pk).exclude(probe__question=self.question).delete()
        super().save(*args, **kwargs)

    def clean(self) -> None:
        if self.keywords and not keywords.parse(self.keywords):
            raise ValidationError({"keywords": "Give at least one keyword."})
        others = Probe.objects.filter(conversation=self.conversation_id).exclude(pk=self.pk)
        if others.count() >= MAX_PROBES:
            raise ValidationError(f"A conversation can have {MAX_PROBES} probes. Delete one first.")


class ProbeAnswer(models.Model):
    """Claude's latest answer to a probe, from one strategy's context."""

    probe = models.ForeignKey(Probe, models.CASCADE, related_name="answers", db_index=False)
    strategy = models.CharField(max_length=30)
    setup = models.CharField(max_length=200, help_text="The strategy's settings, in words.")
    text = models.TextField(blank=True)
    stop_reason = models.CharField(max_length=50, blank=True)
    input_tokens = models.BigIntegerField()
    output_tokens = models.BigIntegerField()
    latency_ms = models.PositiveIntegerField()
    charge = models.ForeignKey("costs.Charge", models.SET_NULL, null=True, blank=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["probe", "strategy"], name="one_answer_per_strategy")]

    def __str__(self) -> str:
        return f"Answer {self.pk}"

    @property
    def score(self) -> keywords.Score:
        return keywords.score(self.text, self.probe.keywords)
