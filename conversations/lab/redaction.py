"""Removes what the lab has kept of a message that an operator edits or deletes."""

from typing import Any

from django.dispatch import receiver

from conversations.models import Conversation, LabResult, ProbeAnswer
from conversations.signals import message_redacted


@receiver(message_redacted)
def forget_message(conversation: Conversation, **signal: Any) -> None:
    """A result keeps its figures. Its misses quote facts and name positions, and answers repeat them."""
    LabResult.objects.filter(replay__conversation=conversation).update(misses=[])
    ProbeAnswer.objects.filter(probe__conversation=conversation).delete()
