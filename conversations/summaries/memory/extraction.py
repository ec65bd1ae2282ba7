"""The job that reads a conversation's new turns into its memory."""

from collections.abc import Callable
from functools import partial

from django.db import transaction
from django.db.models import Max

from conversations import claude
from conversations.context import History
from conversations.models import Bookmark, Conversation, MemoryItem
from conversations.sources import history_of
from conversations.summaries import late_secrets, prompts, reading, versions
from conversations.summaries.memory import by_claude, rules
from conversations.summaries.memory.store import MemoryStore
from ctxkit import jobs
from ctxkit.models import Job

# So many unread messages are due, however few turns they make.
BACKLOG = 40


def unread(conversation: Conversation) -> range:
    """The positions of the messages that extraction has yet to read."""
    marked = Bookmark.objects.filter(conversation=conversation, memory_up_to_message__superseded=False)
    last = marked.values_list("memory_up_to_message__position", flat=True).first()
    if last is None:
        # The bookmark's message was replaced, or the memory came with an import.
        last = conversation.memory.cited().aggregate(last=Max("message__position", default=-1))["last"]
    newest = conversation.messages.current().values_list("position", flat=True).last()
    return range(last + 1, 0 if newest is None else newest + 1)


def is_due(conversation: Conversation, history: History) -> bool:
    """Every few turns, and at once when a turn plainly holds something to remember."""
    waiting = unread(conversation)
    if not 0 < len(waiting) < BACKLOG:
        return bool(waiting)
    passages = reading.passages_in(history, conversation, waiting.start, waiting.stop)
    if sum(passage.speaker == "user" for passage in passages) >= prompts.MEMORY_TURNS:
        return True
    return rules.would_change(conversation.memory.current(), passages)


@jobs.work("remember")
def extract(job: Job) -> None:
    while True:
        _read_new(job, reading.conversation_of(job))
        # A turn that arrived meanwhile found this job active, and queued none.
        conversation = reading.conversation_of(job)
        with history_of(conversation) as history:
            if not is_due(conversation, history):
                return


def _read_new(job: Job, conversation: Conversation) -> None:
    late_secrets.mask_stored(conversation)
    waiting = unread(conversation)
    chunks = list(reading.chunks(reading.passages(conversation, waiting.start, waiting.stop)))
    source = MemoryItem.Source.MODEL if claude.available(conversation) else MemoryItem.Source.RULES
    for number, chunk in enumerate(chunks, 1):
        apply: Callable[[MemoryStore], None] = partial(rules.extract, passages=chunk)
        if source == MemoryItem.Source.MODEL:
            apply = by_claude.ask(MemoryStore(conversation, source), chunk).apply
        with transaction.atomic():
            versions.lock(conversation)
            job.report(number, len(chunks))
            # Loaded now, the store knows what operators did while Claude was reading.
            apply(MemoryStore(conversation, source))
            if number == len(chunks) or chunks[number][0].position != chunk[-1].position:
                Bookmark.objects.update_or_create(
                    conversation=conversation, defaults={"memory_up_to_message_id": chunk[-1].message_id}
                )
