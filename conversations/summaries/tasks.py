"""What starts summary and memory work without anybody asking."""

from collections.abc import Collection
from datetime import timedelta
from uuid import UUID

from celery import shared_task
from django.db import transaction
from django.db.models import Q
from django.dispatch import receiver
from django.utils import timezone

from conversations.models import Conversation, Message, Policy
from conversations.signals import message_redacted, messages_added
from conversations.summaries import redaction, triggers

RECENT = timedelta(minutes=3)  # Several of the sweep's periods, so that one late tick misses nothing.


@receiver(messages_added)
def follow_fetched(conversation: Conversation, **signal: object) -> None:
    if conversation.context_fetched_at:
        transaction.on_commit(lambda: triggers.follow(conversation), robust=True)


@receiver(message_redacted)
def forget_old_text(
    conversation: Conversation,
    message: Message,
    new_text: str | None,
    deleted: Collection[UUID],
    **signal: object,
) -> None:
    redaction.forget_message(conversation, message, message.content, new_text, deleted_with=deleted)


@shared_task
def follow_policies() -> None:
    """Serve the policies that always summarise. Done by the clock, it adds no query to recording a call."""
    asking = Q(policy__always_summarise=True)
    if Policy.objects.default().always_summarise:
        asking |= Q(policy=None)
    active = Conversation.objects.filter(asking, last_updated__gte=timezone.now() - RECENT)
    for conversation in active.select_related("policy"):
        triggers.follow(conversation)
