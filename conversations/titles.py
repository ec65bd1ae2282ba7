from collections.abc import Collection
from uuid import UUID

from conversations.models import Conversation


def by_id(conversation_ids: Collection[UUID]) -> dict[UUID, str]:
    """The titles of those that still exist. The cost pages find this through `CONVERSATION_TITLES`."""
    found = Conversation.objects.filter(pk__in=conversation_ids).only("title", "session_id")
    return {conversation.pk: str(conversation) for conversation in found}
