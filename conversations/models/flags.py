"""Signs that a chat went wrong, and the feedback that is one of them."""

from typing import Self

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone

from conversations.models.message import message_key


class FlagKind(models.TextChoices):
    FORGOT = "forgot", "Forgot"
    TOOL_ERROR = "tool_error", "Tool failed"
    REFUSAL = "refusal", "Refused"
    CUT_OFF = "cut_off", "Cut off"
    LOOP = "loop", "Loop"
    WANTS_HUMAN = "wants_human", "Asked for a person"
    BAD_FEEDBACK = "bad_feedback", "Bad feedback"
    FAILED = "failed", "Call failed"
    NEAR_WINDOW = "near_window", "Near window"
    SECRET = "secret", "Secret"


class FlagQuerySet(models.QuerySet["Flag"]):
    def open(self) -> Self:
        return self.filter(resolved_at=None)


class Flag(models.Model):
    """One time that something went wrong. `analysis.flags` adds and removes it, and reviewers resolve it."""

    Kind = FlagKind

    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="flags")
    kind = models.CharField(max_length=20, choices=FlagKind)
    subject = models.CharField(
        max_length=100, blank=True, help_text="The tool, the kind of error or the score. It groups flags."
    )
    message = message_key("Empty where the conversation has no message to point at.")
    exchange = models.ForeignKey(
        "conversations.Exchange",
        models.DO_NOTHING,
        null=True,
        blank=True,
        db_index=False,
        db_constraint=False,
        related_name="+",
        help_text="The call that sent or received the message, or else a side call in which it happened.",
    )
    created_at = models.DateTimeField(help_text="When it happened.")
    assignee = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+"
    )
    resolved_at = models.DateTimeField(null=True, blank=True)
    resolved_by = models.CharField(max_length=150, blank=True)

    objects = FlagQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["kind", "conversation"], name="flag_of_kind"),
            models.Index(fields=["created_at"], name="flag_newest"),
        ]

    def __str__(self) -> str:
        return f"{self.get_kind_display()}: {self.subject}" if self.subject else self.get_kind_display()

    def get_absolute_url(self) -> str:
        return self.url_in({})

    def url_in(self, queue_query: dict[str, str]) -> str:
        """Its conversation's Review tab, open at its message, with the queue's filters to go on with."""
        fragment = f"m{self.message.position}" if self.message else None
        query = {**queue_query, "flag": str(self.pk)}
        return reverse("review:conversation", args=[self.conversation_id], query=query, fragment=fragment)


class Feedback(models.Model):
    """A score for a reply. Of those with the same name for the same reply, the newest counts."""

    BAD_BELOW = 0.5

    conversation = models.ForeignKey(
        "conversations.Conversation",
        models.CASCADE,
        null=True,
        related_name="feedback",
        help_text="Empty while a tracer's score waits for its call.",
    )
    message = message_key("The reply. Empty until the call that `response_id` names has been recorded.")
    response_id = models.CharField(max_length=255, blank=True)
    span_key = models.CharField(max_length=255, blank=True, help_text="The span that a tracer scored.")
    name = models.CharField(max_length=100, blank=True)
    score = models.FloatField(help_text="From 0, the worst, to 1.")
    comment = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "feedback"

    def __str__(self) -> str:
        return f"{self.name or 'Score'} {self.score:g}"

    @property
    def is_bad(self) -> bool:
        return self.score < self.BAD_BELOW
