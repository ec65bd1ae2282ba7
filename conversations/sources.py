"""Reads a stored conversation into the plain values that the context engine takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from django.db.models import Case, Q, When
from django.utils import timezone

from conversations.altered_requests import first_altered_reply
from conversations.cache_inputs import cache_rates, usual_pauses
from conversations.context import Entry, History, Source, StoredMemory, StoredSummary, family
from conversations.context.dates import dated
from conversations.context.pauses import UsualPauses
from conversations.context.tokens import binds_thinking
from conversations.corrections import stored_corrections
from conversations.embeddings.vectors import similarity_in
from conversations.models import Conversation, Message, Summary, TokenFactor
from conversations.user_memory.recollecting import recollector
from ctxkit import caches
from ctxkit.sizes import deep_size

CACHED_BYTES = 250_000_000
GROWTH = 1.1  # Measuring a history reads all of it, so that waits until it has grown by this factor.


@dataclass
class _CachedHistory:
    """A history with its indexes, kept so that the next context reads only the messages that are new."""

    revision: int
    history: History = field(default_factory=lambda: History([]))
    last_id: UUID | None = None
    characters: int = 0
    measured_bytes: int = 0
    measured_at: tuple[int, ...] = (0, 0, 0, 0)

    def is_prefix_of(self, conversation: Conversation) -> bool:
        if self.last_id is None or self.revision != conversation.revision:
            return False
        return Message.objects.current().filter(pk=self.last_id, position=len(self.history) - 1).exists()

    def catch_up(self, conversation: Conversation) -> None:
        new = conversation.messages.current().filter(position__gte=len(self.history))
        for message in new.defer("metadata"):
            said_at = timezone.localtime(message.created_at)
            self.history.append(Entry(message.role, message.body, message.tokens, said_at, message.pinned))
            self.last_id = message.pk
            self.characters += len(str(message.body))

    def size(self) -> int:
        """In bytes, with room for what it may gain before it is measured again."""
        history = self.history
        extent = len(history), self.characters, history.indexed_tokens, history.cached_count.bit_length()
        if any(now > then * GROWTH for now, then in zip(extent, self.measured_at, strict=True)):
            self.measured_bytes, self.measured_at = deep_size(self), extent
        return round(self.measured_bytes * GROWTH)


histories: caches.Cache[UUID, _CachedHistory] = caches.Cache(CACHED_BYTES)


@contextmanager
def source_of(conversation: Conversation) -> Iterator[Source]:
    """The conversation as the engine sees it. Use it inside the block only; a built context may leave."""
    with history_of(conversation) as history:
        has_bound_thinking = history.thinking[-1] and binds_thinking(conversation.model)
        now, facts = timezone.now(), list(conversation.facts.order_by("pk").values_list("text", "created_at"))
        yield Source(
            history=history,
            model=conversation.model,
            system_prompt=conversation.system_prompt,
            tools=conversation.tools,
            summaries=_summaries(conversation),
            memory=_memory(conversation, history),
            facts=[text for text, _ in facts],
            fact_times=[written_at for _, written_at in facts],
            corrections=stored_corrections(conversation, history),
            token_factor=learnt_factor(conversation.model),
            recollect=recollector(conversation),
            similarity=similarity_in(conversation),
            first_altered_reply=first_altered_reply(conversation) if has_bound_thinking else None,
            cache_rates=cache_rates(conversation.model, now),
            usual_pauses=_usual_pauses(conversation, history, now),
            now=now,
        )


def _usual_pauses(conversation: Conversation, history: History, now: datetime) -> UsualPauses | None:
    """As they were when the conversation began, so they are read once and kept with its history."""
    if not history.entries:
        return usual_pauses(conversation, now)
    began = history.entries[0].created_at or now
    key = "usual pauses", conversation.user_id, conversation.app
    return history.cached(key, lambda: usual_pauses(conversation, began))


def learnt_factor(model: str) -> float | None:
    return TokenFactor.objects.filter(family=family(model)).values_list("factor", flat=True).first()


@contextmanager
def history_of(conversation: Conversation) -> Iterator[History]:
    """It is not thread-safe, so it leaves the cache while in use, and a second thread loads its own."""
    refreshed = caches.refresh()  # An erased conversation can come back with the same ids and other text.
    cached = histories.pop(conversation.pk)
    if cached is None or not cached.is_prefix_of(conversation):
        cached = _CachedHistory(conversation.revision)
    cached.catch_up(conversation)
    yield cached.history
    histories.set(conversation.pk, cached, size=cached.size(), read_after=refreshed)


def _summaries(conversation: Conversation) -> list[StoredSummary]:
    rows = conversation.summaries.order_by("version").values_list(
        "summary",
        _position("covers_up_to_message"),
        "is_redacted",
        "operator_sentences",
        "created_at",
        "source",
    )
    return [
        StoredSummary(
            text,
            0 if last is None or is_redacted else last + 1,
            tuple(own),
            at,
            source == Summary.Source.OPERATOR,
        )
        for text, last, is_redacted, own, at, source in rows
    ]


def _memory(conversation: Conversation, history: History) -> list[StoredMemory]:
    items = conversation.memory.cited().filter(is_deleted=False, edited_by="")  # The edited are corrections.
    rows = items.values_list(
        "kind", "text", "message__created_at", "message__position", _position("ended_by")
    )
    zone = timezone.get_current_timezone()
    undated = history.cached("undated memory", set[int])  # Hashes of texts that need no date.

    def with_date(text: str, said_at: datetime) -> str:
        if hash(text) in undated:
            return text
        if (result := dated(text, said_at.astimezone(zone))) == text:
            undated.add(hash(text))
        return result

    return [
        StoredMemory(kind, with_date(text, said_at), position, ended_at)
        for kind, text, said_at, position, ended_at in rows
        if ended_at != position
    ]


def _position(message: str) -> Case:
    """Null once the message has been replaced. Every fetch reads these rows, and models would be too slow."""
    return Case(When(Q((f"{message}__superseded", False)), then=f"{message}__position"))
