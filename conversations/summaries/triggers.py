"""Deciding when summary and memory work starts by itself."""

from datetime import timedelta

from django.utils import timezone

from conversations import claude
from conversations.context import STRATEGIES, Source, summary_due
from conversations.context.summary_timing import memory_is_wanted
from conversations.models import Conversation
from conversations.sources import source_of
from conversations.summaries import rolling
from conversations.summaries.memory import extraction
from conversations.user_memory import unread
from ctxkit import jobs
from ctxkit.models import Job

# A refusal is paid for, so work that failed or was cancelled does not start again on the very next turn.
PAUSE_AFTER_FAILURE = timedelta(minutes=5)


def follow(conversation: Conversation) -> None:
    with source_of(conversation) as source:
        queue_due(conversation, source)


def queue_due(conversation: Conversation, source: Source) -> None:
    """Queue what the conversation's contexts have come to need."""
    policy, settings = conversation.effective_policy, conversation.context_settings()
    strategy = STRATEGIES[settings.strategy]
    if settings.user_memory:
        for other in unread.beside(conversation):
            _start(extraction.extract, other)
    if strategy.recalls and not claude.available(conversation) and not policy.always_summarise:
        return  # Extracts and rules only quote the transcript, and would take the room of better quotes.
    if (strategy.uses_summary or policy.always_summarise) and summary_due(
        source, settings, policy.summarise_after_tokens, policy.summarise_after_messages
    ):
        _start(rolling.roll, conversation)
    is_free = strategy.uses_memory and not claude.available(conversation)
    if (is_free or memory_is_wanted(source, settings)) and extraction.is_due(conversation, source.history):
        _start(extraction.extract, conversation)


def summary_model_lacks_price(conversation: Conversation) -> str:
    """Why Claude cannot write this conversation's summaries and memory, if that is the reason."""
    model = conversation.effective_policy.effective_summary_model
    return claude.missing_price(model) if claude.available(conversation) else ""


def _start(work: jobs.Work, conversation: Conversation) -> None:
    if summary_model_lacks_price(conversation):
        return
    last = work.latest(conversation.pk)
    failed_at = last.finished_at if last and last.state in (Job.State.FAILED, Job.State.CANCELLED) else None
    if failed_at is None or failed_at < timezone.now() - PAUSE_AFTER_FAILURE:
        work.enqueue(conversation.pk)
