"""Operators' changes to memory and key facts. None overwrites a change that its author has not seen.

Each takes `seen`, which is how the form found things. Without it, there is no check.
"""

from django.db import transaction
from django.utils import timezone

from conversations.context.corrections import REMOVED
from conversations.corrections import corrections_of
from conversations.models import Conversation, Fact, FactCorrection, MemoryItem
from conversations.summaries import versions
from ctxkit.errors import Refused


class Conflict(Refused):
    """Somebody else has changed it since the form was drawn."""

    def __init__(self) -> None:
        super().__init__("Somebody else changed this meanwhile.", status=409)


@transaction.atomic
def edit_item(item: MemoryItem, *, kind: str, text: str, author: str, seen: str = "") -> None:
    _reload(item)
    if (item.kind, item.text, item.is_current) != (kind, text, True):
        _check(seen, item.etag)
        item.edit(kind=kind, text=text, author=author)


@transaction.atomic
def delete_item(item: MemoryItem, *, seen: str = "") -> None:
    _reload(item)
    if not item.is_deleted:
        _check(seen, item.etag)
        item.discard()


@transaction.atomic
def add_fact(conversation: Conversation, text: str, *, author: str) -> None:
    versions.lock(conversation)
    if not conversation.facts.filter(text=text).exists():
        conversation.facts.create(text=text, author=author)


@transaction.atomic
def edit_fact(fact: Fact, text: str, *, author: str, seen: str = "") -> None:
    _reload(fact)
    if fact.text != text:
        _check(seen, fact.etag)
        fact.text, fact.author, fact.created_at = text, author, timezone.now()
        fact.save()


@transaction.atomic
def delete_fact(fact: Fact, *, seen: str = "") -> None:
    _reload(fact)
    _check(seen, fact.etag)
    fact.delete()


@transaction.atomic
def correct_fact(
    conversation: Conversation, value: str, corrected: str, *, author: str, seen: str = ""
) -> None:
    """Replace a value that was found in the messages. An empty correction strikes it out."""
    versions.lock(conversation)
    current = corrections_of(conversation).apply(value)
    if current != (corrected or REMOVED):
        _check(seen, current)
        stored = conversation.fact_corrections.filter(value=value).first()
        (stored or FactCorrection(conversation=conversation, value=value)).edit(corrected, author=author)


def _reload(row: MemoryItem | Fact) -> None:
    """Wait for other writers, and read what they left."""
    versions.lock(row.conversation)
    try:
        row.refresh_from_db()
    except row.DoesNotExist:
        raise Conflict from None


def _check(seen: str, current: str) -> None:
    if seen and seen != current:
        raise Conflict
