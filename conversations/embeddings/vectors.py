"""Stores each message's embedding in the background, and compares a question with them."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any
from uuid import UUID

import numpy as np
from django.conf import settings
from django.db.models import QuerySet
from django.db.models.signals import post_save
from django.dispatch import receiver

from conversations.embeddings.embedder import Embedder
from conversations.models import Conversation, Embedding, Message
from conversations.signals import messages_added
from ctxkit import jobs
from ctxkit.models import Job

BATCH = 64
STORED_AS = np.dtype("<f2")

_load = cache(Embedder)


@jobs.work("embed")
def embed(job: Job) -> None:
    model = settings.EMBEDDING_MODEL
    if not model:
        return
    waiting = Message.objects.current().filter(conversation=UUID(job.subject)).exclude(embedding__model=model)
    total = waiting.count()
    while batch := list(waiting.only("content")[:BATCH]):
        vectors = _load(model).embed([message.content for message in batch]).astype(STORED_AS)
        Embedding.objects.bulk_create(
            [
                Embedding(message=message, model=model, vector=vector.tobytes())
                for message, vector in zip(batch, vectors, strict=True)
            ],
            update_conflicts=True,
            unique_fields=["message"],
            update_fields=["model", "vector"],
        )
        job.report(min(job.done + len(batch), total), total)


def similarity_in(conversation: Conversation) -> Callable[[str], Sequence[float]] | None:
    """A function from a question to its cosine with each message: NaN where there is no embedding yet."""
    if not settings.EMBEDDING_MODEL:
        return None

    def similarity(question: str) -> Sequence[float]:
        stored = dict(_embeddings(conversation).values_list("message__position", "vector"))
        if len(stored) < conversation.message_count:
            embed.enqueue(conversation.pk)
        if not stored:
            return []
        vectors = np.frombuffer(b"".join(stored.values()), STORED_AS).reshape(len(stored), -1)
        cosines = np.full(max(stored) + 1, np.nan)
        cosines[list(stored)] = vectors @ _load(settings.EMBEDDING_MODEL).embed([question])[0]
        return list(cosines)

    return similarity


def _embeddings(conversation: Conversation) -> QuerySet[Embedding]:
    return Embedding.objects.filter(
        message__conversation=conversation, message__superseded=False, model=settings.EMBEDDING_MODEL
    )


@receiver(messages_added)
def _embed_new_messages(conversation: Conversation, **kwargs: Any) -> None:
    """Keep up with a bot that fetches its context. Other conversations wait until `recall` is asked for."""
    if settings.EMBEDDING_MODEL and conversation.context_fetched_at:
        embed.enqueue(conversation.pk)


@receiver(post_save, sender=Message)
def _delete_stale_embedding(instance: Message, update_fields: frozenset[str] | None, **kwargs: Any) -> None:
    if update_fields is None or "content" in update_fields:
        Embedding.objects.filter(message=instance).delete()
