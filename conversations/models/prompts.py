"""System prompts and tool lists, stored once for the installation."""

import json
from collections.abc import Iterable
from typing import Any

from django.db import models

BATCH = 500

# For each field of a request, the pieces that its JSON text is joined from: text, or `[digest]` of a part.
Pieces = dict[str, list[str | list[str]]]


def digests_in(pieces: Pieces | None) -> set[str]:
    return {piece[0] for field in (pieces or {}).values() for piece in field if isinstance(piece, list)}


class PartTexts:
    """Joins pieces, and reads each part once."""

    def __init__(self, texts: dict[str, str] | None = None) -> None:
        self._texts = texts or {}

    def load(self, prompts: Iterable[Pieces | None]) -> None:
        if missing := set().union(*map(digests_in, prompts)) - self._texts.keys():
            self._texts |= {pk: part.text for pk, part in PromptPart.objects.in_bulk(missing).items()}

    def join(self, pieces: Pieces) -> dict[str, Any]:
        """The request's fields."""
        self.load([pieces])
        return {
            name: json.loads(
                "".join(each if isinstance(each, str) else self._texts[each[0]] for each in field)
            )
            for name, field in pieces.items()
        }


class PromptPart(models.Model):
    """A run of a request's JSON text. It is deleted with the last conversation whose calls hold it."""

    digest = models.CharField(max_length=32, primary_key=True)
    text = models.TextField()

    def __str__(self) -> str:
        return self.digest


class PromptUseManager(models.Manager["PromptUse"]):
    def release(self, uses: "models.QuerySet[PromptUse]") -> None:
        """Delete these uses, and the parts that then have none."""
        digests = sorted(set(uses.values_list("part", flat=True)))
        uses.delete()
        for start in range(0, len(digests), BATCH):
            parts = PromptPart.objects.filter(pk__in=digests[start : start + BATCH])
            # Two users who share a part may be erased at once. The lock lets the second see the first's work.
            list(parts.select_for_update().order_by("pk").values_list("pk"))
            parts.filter(~models.Exists(self.filter(part=models.OuterRef("pk")))).delete()


class PromptUse(models.Model):
    """Says that a conversation's calls hold a part."""

    conversation = models.ForeignKey(
        "conversations.Conversation", models.CASCADE, related_name="prompt_uses", db_index=False
    )
    part = models.ForeignKey(PromptPart, models.DO_NOTHING, related_name="uses", db_index=False)

    objects = PromptUseManager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["conversation", "part"], name="one_use_of_each_part")]
        indexes = [models.Index(fields=["part"], name="uses_of_part")]

    def __str__(self) -> str:
        return f"{self.part_id} in {self.conversation_id}"
