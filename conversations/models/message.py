import uuid
from typing import Any, Self

from django.db import models, transaction
from django.utils import timezone

from ctxkit.fields import OrderedJSONField


def message_key(help_text: str) -> Any:
    """No index and no constraint, which every call would pay for: such rows are found by conversation."""
    return models.ForeignKey(
        "conversations.Message",
        models.DO_NOTHING,
        null=True,
        blank=True,
        db_index=False,
        db_constraint=False,
        related_name="+",
        help_text=help_text,
    )


class MessageQuerySet(models.QuerySet["Message"]):
    def current(self) -> Self:
        """The transcript as it stands. Its positions run 0, 1, 2… without a gap."""
        return self.filter(superseded=False).order_by("position")


class Message(models.Model):
    class Role(models.TextChoices):
        USER = "user"
        ASSISTANT = "assistant"
        SYSTEM = "system"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    conversation = models.ForeignKey(
        "conversations.Conversation", models.CASCADE, related_name="messages", db_index=False
    )
    position = models.PositiveIntegerField(help_text="From 0. This alone orders a conversation.")
    serial = models.PositiveIntegerField(
        default=0, editable=False, help_text="The order of arrival. Unlike the position, it never changes."
    )
    turn = models.PositiveIntegerField(
        default=1, help_text="From 1. A turn starts at a user message that is not a tool result."
    )
    role = models.CharField(max_length=10, choices=Role)
    content = models.TextField(blank=True, help_text="The message's text, without attachments.")
    content_blocks = OrderedJSONField(null=True, blank=True, help_text="As they arrived. Empty for a string.")
    tokens = models.PositiveIntegerField(default=0, help_text="Counted once, before a model's factor.")
    input_tokens = models.BigIntegerField(null=True, blank=True)
    output_tokens = models.BigIntegerField(null=True, blank=True)
    model_used = models.CharField(max_length=255, blank=True)
    charge = models.ForeignKey("costs.Charge", models.SET_NULL, null=True, blank=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    metadata = models.JSONField(default=dict, blank=True)
    pinned = models.BooleanField(default=False)
    superseded = models.BooleanField(default=False, help_text="A regenerated or edited message replaced it.")
    digest = models.BigIntegerField(
        default=0, editable=False, help_text="Of the role and content as they arrived, to know a repeat by."
    )
    form = models.BigIntegerField(
        null=True, editable=False, help_text="Tells apart the forms in which that content may be sent."
    )
    after_gap = models.BooleanField(
        default=False, editable=False, help_text="No request has shown what came just before it."
    )

    objects = MessageQuerySet.as_manager()

    class Meta:
        db_table = "messages"
        indexes = [
            models.Index(fields=["conversation", "position"], name="message_order"),
            models.Index(fields=["digest"], name="message_digest"),
        ]

    def __str__(self) -> str:
        return f"{self.role} message {self.position}"

    def get_absolute_url(self) -> str:
        return self.conversation.url_at(self.position)

    @transaction.atomic
    def set_pinned(self, pinned: bool) -> None:
        self.pinned = pinned
        self.save(update_fields=["pinned"])
        self.conversation.revise()

    @property
    def body(self) -> str | list[dict[str, Any]]:
        """The content as it arrived."""
        return self.content if self.content_blocks is None else self.content_blocks
