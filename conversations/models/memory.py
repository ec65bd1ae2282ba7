"""What is remembered of a conversation outside its summary: memory, operators' facts and corrections."""

from hashlib import sha256
from typing import TYPE_CHECKING, Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from conversations.context.corrections import REMOVED, Replacement
from conversations.context.edits import replacements

if TYPE_CHECKING:
    from conversations.models.conversation import Conversation

MAX_EARLIER_EDITS = 10


def _etag(*state: object) -> str:
    """A form sends this back, which shows whether somebody else has changed the row since."""
    return sha256("\0".join(map(str, state)).encode()).hexdigest()[:16]


def _was_said(conversation: "Conversation", changes: list[Replacement]) -> bool:
    """A mistyped correction may be another real value, which must not be replaced in its turn."""
    return any(conversation.messages.filter(content__contains=old).exists() for old, _ in changes)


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
    earlier_texts = models.JSONField(
        default=list, blank=True, help_text="Operators' earlier edits, which a summary may have copied."
    )
    edited_at = models.DateTimeField(null=True, blank=True)
    is_deleted = models.BooleanField(
        default=False, help_text="Kept, so that extraction does not add it again."
    )
    created_at = models.DateTimeField(default=timezone.now)

    objects = MemoryQuerySet.as_manager()

    corrected_text: str  # Set by `corrections.with_corrected_text`.

    def __str__(self) -> str:
        return self.text

    @property
    def ended_at(self) -> int | None:
        """The position of the message that corrected or settled it."""
        return None if self.ended_by is None or self.ended_by.superseded else self.ended_by.position

    @property
    def is_current(self) -> bool:
        return not self.is_deleted and self.ended_at is None

    @property
    def is_denial(self) -> bool:
        """Whether it ended with its own message, as a sentence that takes something back does."""
        return self.ended_by_id == self.message_id

    def by_kind(self) -> int:
        """A sort key: the order in which the kinds are shown."""
        return self.Kind.values.index(self.kind)

    def edit(self, *, kind: str, text: str, author: str) -> None:
        """An operator's word makes the item current, even if extraction ended it while they typed."""
        if self.edited_by and not _was_said(self.conversation, replacements(self.text, text)):
            self.earlier_texts = [*self.earlier_texts, self.text][-MAX_EARLIER_EDITS:]
        self.extracted_text = self.extracted_text or self.text
        self.kind, self.text, self.ended_by, self.is_deleted = kind, text, None, False
        self.edited_by, self.edited_at = author, timezone.now()
        self.save()

    @property
    def replacements(self) -> list[Replacement]:
        """What operators' edits of it change in key facts, summaries and other items."""
        earlier = [*self.earlier_texts, self.extracted_text]
        return list(dict.fromkeys(each for text in earlier for each in replacements(text, self.text)))

    @property
    def etag(self) -> str:
        return _etag(self.kind, self.text, self.is_deleted)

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

    @property
    def etag(self) -> str:
        return _etag(self.text)


class FactCorrection(models.Model):
    """An operator's correction of a key fact that was found in the messages."""

    conversation = models.ForeignKey(
        "conversations.Conversation", models.CASCADE, related_name="fact_corrections", db_index=False
    )
    value = models.CharField(max_length=500, help_text="As it was said.")
    corrected_value = models.CharField(
        max_length=500, blank=True, help_text="Empty: it is struck out. The same as the value: restored."
    )
    earlier_values = models.JSONField(
        default=list, blank=True, help_text="Earlier corrections, which a summary may have copied."
    )
    author = models.CharField(max_length=255, blank=True)
    edited_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["conversation", "value"], name="one_correction_per_value")
        ]

    def __str__(self) -> str:
        return f"Correction {self.pk}"

    def edit(self, corrected_value: str, *, author: str) -> None:
        before = self.corrected_value
        if before and not _was_said(self.conversation, [Replacement(before, corrected_value)]):
            self.earlier_values = [*self.earlier_values, before][-MAX_EARLIER_EDITS:]
        self.corrected_value, self.author, self.edited_at = corrected_value, author, timezone.now()
        self.save()

    @property
    def replacements(self) -> list[Replacement]:
        new = self.corrected_value or REMOVED
        return [Replacement(old, new) for old in [*self.earlier_values, self.value]]
