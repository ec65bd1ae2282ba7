"""Removes the traces of a message that an operator edits or deletes."""

from typing import Any

from django.contrib.admin.models import LogEntry
from django.contrib.contenttypes.models import ContentType
from django.dispatch import receiver

from conversations.models import Conversation
from conversations.signals import message_redacted
from ctxadmin.privacy import scrubbing


@receiver(message_redacted)
def forget_message(conversation: Conversation, **signal: Any) -> None:
    """The admin's history names a conversation by its title, which quotes its first message."""
    kind = ContentType.objects.get_for_model(Conversation)
    LogEntry.objects.filter(content_type=kind, object_id=str(conversation.pk)).update(
        object_repr=conversation.pk
    )
    scrubbing.queue()
