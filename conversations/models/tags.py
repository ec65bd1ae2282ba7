from collections.abc import Iterable, Mapping
from uuid import UUID

from django.db import models

from ctxkit import upserts


class ConversationTagManager(models.Manager["ConversationTag"]):
    def add(self, pairs: Iterable[tuple[UUID, Mapping[str, str]]]) -> None:
        """Give each conversation these tags, in one query. Those that it has already are skipped."""
        rows = {(pk.hex, key, value) for pk, tags in pairs for key, value in tags.items()}
        upserts.run([upserts.Upsert(self.model, ["conversation_id", "key", "value"], sorted(rows))])


class ConversationTag(models.Model):
    """A conversation has every tag that one of its calls had, so a key can have several values."""

    conversation = models.ForeignKey(
        "conversations.Conversation", models.CASCADE, related_name="tags", db_index=False
    )
    key = models.CharField(max_length=255)
    value = models.CharField(max_length=255, blank=True)

    objects = ConversationTagManager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["conversation", "key", "value"], name="one_conversation_tag")
        ]
        indexes = [models.Index(fields=["key", "value", "conversation"], name="conversations_by_tag")]

    def __str__(self) -> str:
        return f"{self.key}:{self.value}" if self.value else self.key
