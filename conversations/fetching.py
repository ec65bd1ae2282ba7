"""Handing a context to a bot. That, and not a preview, is what sets summaries and memory going."""

from dataclasses import asdict

from django.utils import timezone

from conversations.context import Content, Context, Settings, build
from conversations.models import Conversation
from conversations.sources import source_of
from conversations.summaries import triggers
from ctxkit.errors import Refused


def fetch(
    conversation: Conversation, settings: Settings, *, upto: int | None = None, message: Content | None = None
) -> Context:
    with source_of(conversation) as source:
        context = build(source, settings, upto=upto, message=message)
        looks_back = context.upto < len(source.history)
        if not context.scene.length:
            among = f" among the first {upto}" if looks_back else ""
            raise Refused(f"There is no user message{among} to answer. Send the next one as `message`.")
        if not looks_back:
            _note_fetch(conversation, settings)
            triggers.queue_due(conversation, source)
    return context


def _note_fetch(conversation: Conversation, settings: Settings) -> None:
    """Work between fetches follows the bot's own settings, so none is paid for that the bot would not use."""
    own = None if settings == conversation.effective_policy.settings() else asdict(settings)
    if conversation.context_fetched_at is None or conversation.fetched_settings != own:
        conversation.context_fetched_at = conversation.context_fetched_at or timezone.now()
        conversation.fetched_settings = own
        Conversation.objects.filter(pk=conversation.pk).update(
            context_fetched_at=conversation.context_fetched_at, fetched_settings=own
        )
