from collections.abc import Iterable, Mapping
from typing import NamedTuple
from uuid import UUID

from django.db import models
from django.db.models import Count, Min

from ctxkit import upserts

MAX_SHOWN = 32


class ShownTag(NamedTuple):
    key: str
    value: str
    values: int


class ConversationTagManager(models.Manager["ConversationTag"]):
    def add(self, pairs: Iterable[tuple[UUID, Mapping[str, str]]]) -> None:
        """Give each conversation these tags, in one query. Those that it has already are skipped."""
        rows = {(pk.hex, key, value) for pk, tags in pairs for key, value in tags.items()}
        upserts.run([upserts.Upsert(self.model, ["conversation_id", "key", "value"], sorted(rows))])

    def by_key(self) -> dict[str, list[str]]:
        values: dict[str, list[str]] = {}
        for key, value in sorted((tag.key, tag.value) for tag in self.all()):
            values.setdefault(key, []).append(value)
        return values

    def shown(self) -> list[ShownTag]:
        """For a heading: the first value of each key, and how many values it has."""
        keys = self.values_list("key").annotate(Min("value"), Count("value")).order_by("key")
        return [ShownTag(*row) for row in keys[:MAX_SHOWN]]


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
