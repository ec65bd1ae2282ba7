"""Lends the cost pages, which know conversations only by id, their titles."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from django.dispatch import receiver

from conversations.models import Conversation
from costs.signals import titles_wanted


@receiver(titles_wanted)
def titles(conversation_ids: Collection[UUID], **signal: Any) -> dict[UUID, str]:
    found = Conversation.objects.filter(pk__in=conversation_ids).only("title", "session_id")
    return {conversation.pk: str(conversation) for conversation in found}
