from django.db import models
from django.utils import timezone


class MemoryItem(models.Model):
    class Kind(models.TextChoices):
        USER_PROFILE = "user_profile"
        PREFERENCES = "preferences"
        DECISIONS = "decisions"
        CONTEXT = "context"
        UNRESOLVED = "unresolved"

    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="memory")
    kind = models.CharField(max_length=20, choices=Kind)
    text = models.TextField()
    message = models.ForeignKey("conversations.Message", models.CASCADE, related_name="+")
    ended_by = models.ForeignKey(
        "conversations.Message",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        help_text="The message that corrected or settled it.",
    )
    is_deleted = models.BooleanField(
        default=False, help_text="Kept, so that extraction does not add it again."
    )
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.text


class Fact(models.Model):
    """Something that an operator wants in every context, ahead of the facts that were found."""

    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="facts")
    text = models.CharField(max_length=500)
    author = models.CharField(max_length=255, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.text
