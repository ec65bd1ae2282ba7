import uuid

from django.db import models
from django.utils import timezone


class Summary(models.Model):
    """One version of a conversation's summary. Rows are only ever added."""

    class Source(models.TextChoices):
        MODEL = "model"
        EXTRACTIVE = "extractive"
        OPERATOR = "operator"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="summaries")
    version = models.PositiveIntegerField()
    summary = models.TextField()
    covers_up_to_message = models.ForeignKey(
        "conversations.Message", models.SET_NULL, null=True, blank=True, related_name="+"
    )
    source = models.CharField(max_length=10, choices=Source)
    author = models.CharField(max_length=255, blank=True, help_text="The operator, API key or model.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        db_table = "conversation_summaries"
        verbose_name_plural = "summaries"
        constraints = [
            models.UniqueConstraint(fields=["conversation", "version"], name="one_summary_per_version")
        ]

    def __str__(self) -> str:
        return f"Version {self.version}"
