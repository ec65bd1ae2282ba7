"""What is remembered of a conversation outside its summary: structured memory, and operators' facts."""

from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone


class MemoryQuerySet(models.QuerySet["MemoryItem"]):
    def cited(self) -> Self:
        """Items whose message is still in the transcript, oldest first, without the messages' content."""
        rows = self.filter(message__superseded=False).select_related("message", "ended_by").order_by("pk")
        return rows.defer(
            "message__content", "message__content_blocks", "ended_by__content", "ended_by__content_blocks"
        )

    def current(self) -> Self:
        """What holds now. A correction that was itself replaced no longer ends anything."""
        return self.cited().filter(Q(ended_by=None) | Q(ended_by__superseded=True), is_deleted=False)


class MemoryItem(models.Model):
    class Kind(models.TextChoices):
        USER_PROFILE = "user_profile", "User profile"
        PREFERENCES = "preferences"
        DECISIONS = "decisions"
        CONTEXT = "context"
        UNRESOLVED = "unresolved"

    class Source(models.TextChoices):
        MODEL = "model", "Claude"
        RULES = "rules"

    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="memory")
    kind = models.CharField(max_length=20, choices=Kind)
    text = models.TextField()
    topic = models.CharField(
        max_length=100, blank=True, help_text="What it gives the value of. A new value supersedes it."
    )
    message = models.ForeignKey("conversations.Message", models.CASCADE, related_name="+")
    ended_by = models.ForeignKey(
        "conversations.Message",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        help_text="The message that corrected or settled it.",
    )
    source = models.CharField(max_length=10, choices=Source, default=Source.RULES)
    edited_by = models.CharField(
        max_length=255, blank=True, help_text="Extraction leaves such an item alone."
    )
    extracted_text = models.TextField(blank=True, help_text="How it read before it was first edited.")
    is_deleted = models.BooleanField(
        default=False, help_text="Kept, so that extraction does not add it again."
    )
    created_at = models.DateTimeField(default=timezone.now)

    objects = MemoryQuerySet.as_manager()

    def __str__(self) -> str:
        return self.text

    @property
    def ended_at(self) -> int | None:
        """The position of the message that corrected or settled it."""
        return None if self.ended_by is None or self.ended_by.superseded else self.ended_by.position

    @property
    def is_current(self) -> bool:
        return not self.is_deleted and self.ended_at is None

    def by_kind(self) -> int:
        """A sort key: the order in which the kinds are shown."""
        return self.Kind.values.index(self.kind)

    def edit(self, *, kind: str, text: str, author: str) -> None:
        """An operator's word makes the item current, even if extraction ended it while they typed."""
        self.extracted_text = self.extracted_text or self.text
        self.kind, self.text, self.edited_by, self.ended_by = kind, text, author, None
        self.save(update_fields=["extracted_text", "kind", "text", "edited_by", "ended_by"])

    def discard(self) -> None:
        self.is_deleted = True
        self.save(update_fields=["is_deleted"])


class Fact(models.Model):
    """Something that an operator wants in every context, ahead of the facts that were found."""

    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="facts")
    text = models.CharField(max_length=500)
    author = models.CharField(max_length=255, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.text
