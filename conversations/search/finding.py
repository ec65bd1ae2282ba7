"""Finds the conversations and messages that hold a piece of text.

The trigram index costs time in step with the number of matches, which suits a rare term. A common one is
found sooner by scanning the list until the page is full. `page` tries that first, and gives up on it
as soon as matches prove rare.
"""

from collections.abc import Iterable
from itertools import count
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import BooleanField, Exists, F, Func, OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.expressions import RawSQL
from django.db.models.functions import StrIndex
from django.db.models.lookups import GreaterThan
from django.db.models.sql.compiler import SQLCompiler

from conversations.models import Conversation, Message, SearchEntry, UnindexedMessage
from conversations.search.folding import searchable
from ctxkit.paging import Page, page_of, rows_after

SCAN_BATCH = 100
MIN_MATCH_RATE = 0.04


class InSubquery(Func):
    """`IN (subquery)`, with the subquery run first. PostgreSQL may otherwise scan for early matches."""

    template = "%(expressions)s"
    arg_joiner = " IN "
    output_field = BooleanField()

    def as_postgresql(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> tuple[str, Any]:
        return self.as_sql(compiler, connection, template="%(expressions)s)", arg_joiner=" = ANY(ARRAY")


def matching(conversations: QuerySet[Conversation], query: str) -> QuerySet[Conversation]:
    """All of `conversations` that hold `query` in a message, the title, the user id or the session id."""
    indexed = InSubquery(F("pk"), Subquery(_indexed(query).values("conversation")))
    return conversations.filter(Q(indexed) | _in_backlog(query, "conversation"))


def some_messages(query: str, most: int) -> QuerySet[Message]:
    """Messages of any conversation that hold `query`."""
    entries = _indexed(query).exclude(message=None).values_list("message", flat=True)
    return Message.objects.filter(Q(pk__in=list(entries[:most])) | _in_backlog(query, "message", most))


def page(
    conversations: QuerySet[Conversation], query: str, cursor: str | None, limit: int
) -> Page[Conversation]:
    """One page of `matching`, in the order of `conversations`. An empty query matches them all."""
    if not query:
        return page_of(conversations, cursor, limit)
    found = _scan(rows_after(conversations, cursor), query, wanted=limit + 1)
    matches = matching(conversations, query) if found is None else conversations.filter(pk__in=found)
    return page_of(matches, cursor, limit)


def messages_with(conversation: Conversation, query: str) -> QuerySet[Message]:
    entries = _containing(query).filter(conversation=conversation)
    return conversation.messages.filter(Q(pk__in=entries.values("message")) | _in_backlog(query, "message"))


def first_matches(conversations: Iterable[Conversation], query: str) -> dict[UUID, Message]:
    """For each conversation, the earliest message that holds `query`. A superseded one comes last."""
    entries = _containing(query).filter(conversation=OuterRef("pk"), message__role__isnull=False)
    first = entries.order_by("message__superseded", "message__position").values("message")[:1]
    chosen = Conversation.objects.filter(pk__in=[conversation.pk for conversation in conversations])
    messages = Message.objects.filter(pk__in=list(chosen.values_list(Subquery(first), flat=True)))
    return {
        found.conversation_id: found
        for found in messages.only("conversation", "position", "role", "content", "superseded")
    }


def _scan(conversations: QuerySet[Conversation], query: str, wanted: int) -> list[UUID] | None:
    """At least the first `wanted` matches, or all that there are. None when they are too rare."""
    holds = Q(Exists(_containing(query).filter(conversation=OuterRef("pk")))) | _in_backlog(
        query, "conversation"
    )
    found: list[UUID] = []
    for read in count(SCAN_BATCH, SCAN_BATCH):
        step = Conversation.objects.filter(pk__in=conversations.values("pk")[read - SCAN_BATCH : read])
        rows = list(step.annotate(holds=holds).values_list("pk", "holds"))
        found += [pk for pk, is_match in rows if is_match]
        if len(found) >= wanted or len(rows) < SCAN_BATCH:
            return found
        if len(found) < read * MIN_MATCH_RATE:
            break
    return None


def _in_backlog(query: str, key: str, most: int | None = None) -> Q:
    """Matches among messages that still wait for their entries, with the database's own case folding."""
    if not UnindexedMessage.objects.exists():
        return Q()
    return Q(pk__in=UnindexedMessage.objects.filter(message__content__icontains=query).values(key)[:most])


def _indexed(query: str) -> QuerySet[SearchEntry]:
    if not searchable(query):
        return _containing(query)
    if connection.vendor == "sqlite":
        return _fts_matches(query)
    return SearchEntry.objects.filter(text__contains=searchable(query))


def _containing(query: str) -> QuerySet[SearchEntry]:
    """Entries that hold `query`, found by reading them: no index serves this test."""
    text = searchable(query) or query  # Nothing but marks, which no entry holds.
    return SearchEntry.objects.filter(GreaterThan(StrIndex("text", Value(text)), 0))


def _fts_matches(query: str) -> QuerySet[SearchEntry]:
    text = searchable(query)
    trigrams = sorted({text[start : start + 3].replace('"', '""') for start in range(len(text) - 2)})
    if not trigrams:
        return _containing(query)
    all_of_them = " AND ".join(f'"{trigram}"' for trigram in trigrams)
    proposed = RawSQL("SELECT rowid FROM search_trigrams WHERE search_trigrams MATCH %s", [all_of_them])
    return _containing(query).filter(pk__in=proposed)
