"""A conversation's summaries, and how far the work that writes them has read."""

import uuid

from django.db import models
from django.urls import reverse
from django.utils import timezone


class SummaryQuerySet(models.QuerySet["Summary"]):
    def newest_first(self) -> "SummaryQuerySet":
        """With what `covers` needs, but not that message's content."""
        rows = self.select_related("covers_up_to_message").order_by("-version")
        return rows.defer("covers_up_to_message__content", "covers_up_to_message__content_blocks")


class Summary(models.Model):
    """One version of a conversation's summary. It changes only when a message that it covers does."""

    class Source(models.TextChoices):
        MODEL = "model", "Written by Claude"
        EXTRACTIVE = "extractive", "Extractive"
        OPERATOR = "operator", "Edited"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="summaries")
    version = models.PositiveIntegerField()
    summary = models.TextField()
    covers_up_to_message = models.ForeignKey(
        "conversations.Message", models.SET_NULL, null=True, blank=True, related_name="+"
    )
    source = models.CharField(max_length=10, choices=Source)
    author = models.CharField(max_length=255, blank=True, help_text="The operator, API key or model.")
    based_on = models.PositiveIntegerField(
        null=True, blank=True, help_text="The version that it edits, restores or extends."
    )
    charge_keys = models.JSONField(default=list, blank=True, help_text="The model calls that wrote it.")
    operator_sentences = models.JSONField(
        default=list, blank=True, help_text="What operators wrote of it, the newest edit's first."
    )
    is_redacted = models.BooleanField(
        default=False,
        help_text="A message that it covered was edited or deleted, so the model's text was removed.",
    )
    created_at = models.DateTimeField(default=timezone.now)

    objects = SummaryQuerySet.as_manager()

    class Meta:
        db_table = "conversation_summaries"
        verbose_name_plural = "summaries"
        constraints = [
            models.UniqueConstraint(fields=["conversation", "version"], name="one_summary_per_version")
        ]

    def __str__(self) -> str:
        return f"Version {self.version}"

    def get_absolute_url(self) -> str:
        return reverse("summaries:version", args=[self.conversation_id, self.version])

    @property
    def is_edit(self) -> bool:
        return self.source == self.Source.OPERATOR

    @property
    def covers(self) -> int:
        """How many messages it stands for: 0 once the last of them has been replaced or deleted."""
        last = self.covers_up_to_message
        return 0 if last is None or last.superseded else last.position + 1


class Bookmark(models.Model):
    """Where background work stopped in a conversation, so that no message is paid for twice."""

    conversation = models.OneToOneField("conversations.Conversation", models.CASCADE, primary_key=True)
    memory_up_to_message = models.ForeignKey(
        "conversations.Message", models.SET_NULL, null=True, blank=True, related_name="+"
    )
    draft = models.JSONField(null=True, blank=True, help_text="The finished chunks of an unfinished roll.")

    def __str__(self) -> str:
        return f"Bookmark in {self.conversation_id}"
