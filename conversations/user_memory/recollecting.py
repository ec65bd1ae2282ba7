"""Reads a user's other conversations for the context engine, in about the same time however many they are.

A process keeps their indexes and items. Each context first asks the database whether anything has changed,
so a new message, an edit or an erasure holds at once.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import cache, cached_property, partial
from itertools import accumulate, takewhile
from typing import NamedTuple
from uuid import UUID

from django.db.models import Count, Max, Q, QuerySet, Sum
from django.utils import timezone

from conversations.context import Entry
from conversations.context.archive import LEAST_SCORE, Archive
from conversations.context.relevance import Scores
from conversations.context.source import PastItem, PastMessage, Recollection
from conversations.models import Conversation, FactCorrection, MemoryItem, Message
from conversations.user_memory import indexing, withholding
from conversations.user_memory.indexing import EPOCH, MICROSECOND, Index, State
from conversations.user_memory.scope import Scope
from conversations.user_memory.statements import Statement, Timeline
from ctxkit import caches

MOST_MESSAGES = 100_000  # Older conversations give their items, but no messages.
MOST_ITEMS = 60
# Other items go only if they bear on the question, or are from the latest conversation.
LASTING_KINDS = (MemoryItem.Kind.USER_PROFILE, MemoryItem.Kind.PREFERENCES)
CACHED_BYTES = 100_000_000
STATEMENT_BYTES = 1500  # Besides its text.
INDEX_BYTES = 800


class _Stamp(NamedTuple):
    """Totals that change when some conversations' messages do, and when their memory does."""

    messages: tuple[object, ...]
    memory: tuple[object, ...]


class _Past:
    """Some conversations, read. Nothing in it changes, so threads share it."""

    def __init__(
        self, scope: Scope, others: QuerySet[Conversation], stamp: _Stamp, old: "_Past | None"
    ) -> None:
        self.stamp = stamp
        rows = others.order_by("-last_updated", "-pk").values_list("pk", "revision", "message_count")
        states = list(map(State._make, rows))
        self.pks = {state.pk for state in states}
        totals = accumulate((state.message_count for state in states), initial=0)
        read = states[: sum(1 for _ in takewhile(lambda total: total < MOST_MESSAGES, totals))][::-1]
        self.indexes: dict[UUID, Index] = indexing.indexes_of(scope.user_id, read, old.indexes if old else {})
        self.order = list(self.indexes)
        self.archive = Archive([index.segment for index in self.indexes.values()])
        is_same = old and old.stamp.memory == stamp.memory and old.pks <= self.pks
        self.timeline: Timeline = old.timeline if old and is_same else Timeline(others)
        self.timeline.index_terms()
        self.current = self.timeline.current()
        self.secrets = indexing.secrets_of(self.indexes.values())
        self.removals = withholding.removals(self.timeline.statements, self.current)

        starts = dict(zip(self.order, self.archive.starts.tolist(), strict=False))
        self.numbers: dict[Statement, int] = {}
        self.at_message: dict[int, list[Statement]] = defaultdict(list)
        for each in self.timeline.statements:
            index = self.indexes.get(each.conversation_id)
            if index and each.position < len(index.segment.messages):
                self.numbers[each] = starts[each.conversation_id] + each.position
                self.at_message[self.numbers[each]].append(each)

    def size(self) -> int:
        texts = [each.text for each in self.timeline.statements]
        texts += [text for index in self.indexes.values() for text in index.masked.values()]
        text_bytes = sum(STATEMENT_BYTES + 4 * len(text) for text in texts)
        return 2 * self.archive.nbytes + text_bytes + INDEX_BYTES * len(self.pks)


_pasts: caches.Cache[Scope, _Past] = caches.Cache(CACHED_BYTES)


def recollector(conversation: Conversation) -> Callable[[str, datetime | None], Recollection | None]:
    """For `Source.recollect`. It reads nothing until it is called."""
    scope = Scope.of(conversation)
    past = cache(partial(_past, scope, conversation.pk))
    own = cache(lambda: Timeline(scope.conversations().filter(pk=conversation.pk)).statements)

    def recollect(question: str, until: datetime | None) -> Recollection | None:
        if (read := past()) is None:
            return None
        newer = own() if read.current and conversation.message_count else []
        return _Turn(scope, read, newer, question, until).recollection()

    return recollect


def _past(scope: Scope, own_pk: UUID) -> _Past | None:
    refreshed = caches.refresh()
    others = scope.conversations().exclude(pk=own_pk)
    if (stamp := _stamp(others)) is None:
        return None
    past = _pasts.get(scope)
    if past is None or past.stamp != stamp or own_pk in past.pks:
        past = _Past(scope, others, stamp, past)
        _pasts.set(scope, past, size=past.size(), read_after=refreshed)
    return past


def _stamp(others: QuerySet[Conversation]) -> _Stamp | None:
    """None if there is no such conversation."""
    said = others.aggregate(
        Count("pk"), Sum("revision"), Sum("token_count"), Sum("message_count"), Max("last_updated")
    )
    if not said["pk__count"]:
        return None
    items = MemoryItem.objects.filter(conversation__in=others).aggregate(
        Count("pk"),
        Max("pk"),
        Max("edited_at"),
        Count("ended_by"),
        removed=Count("pk", filter=Q(is_deleted=True)),
    )
    facts = FactCorrection.objects.filter(conversation__in=others).aggregate(Count("pk"), Max("edited_at"))
    return _Stamp(tuple(said.values()), (said["revision__sum"], *items.values(), *facts.values()))


class _Turn:
    """The past as it bears on one question."""

    def __init__(
        self, scope: Scope, past: _Past, own: Sequence[Statement], question: str, until: datetime | None
    ) -> None:
        self.scope, self.past, self.until, self.zone = scope, past, until, timezone.get_current_timezone()
        self.scores: Scores = past.archive.scores(question, indexing.microseconds(until) if until else None)
        said = [each for each in own if until is None or each.said_at <= until]
        replaced = {old for newer in said for old in past.timeline.replaced_by(newer)}
        self.own = [each for each in said if each.holds_at(until)]
        held = past.current if until is None else [s for s in past.timeline.statements if s.holds_at(until)]
        self.current = [each for each in held if each not in replaced] if replaced else held

    def recollection(self) -> Recollection | None:
        if not self.current and self.scores.max(initial=-1) < 0:
            return None
        return Recollection(self._items(), self._messages(), self._read)

    def _items(self) -> list[PastItem]:
        """What operators corrected, who the user is, what bears on the question, and then the newest."""
        scores, numbers = self.scores, self.past.numbers

        def rank(each: Statement) -> tuple[bool, bool, float]:
            score = scores.item(numbers[each]) if each in numbers else 0
            return bool(each.edited_at), each.kind == MemoryItem.Kind.USER_PROFILE, score

        latest = self.current[-1].conversation_id if self.current else None
        best = [
            each
            for each in heapq.nlargest(MOST_ITEMS, reversed(self.current), key=rank)
            if each.kind in LASTING_KINDS or each.conversation_id == latest or max(rank(each)) >= LEAST_SCORE
        ]
        mask = self.past.secrets.mask
        return [PastItem(each.kind, mask(each.text), each.said_at.astimezone(self.zone)) for each in best]

    def _messages(self) -> Iterator[PastMessage]:
        numbers = self.past.archive.ranked(self.scores)
        rows = self.past.archive.messages[numbers]
        for number, time, tokens in zip(numbers, rows["time"].tolist(), rows["tokens"].tolist(), strict=True):
            yield PastMessage(number, (EPOCH + time * MICROSECOND).astimezone(self.zone), tokens)

    def _read(self, chosen: Sequence[PastMessage]) -> Iterator[tuple[PastMessage, str]]:
        ids = [UUID(bytes=self.past.archive.messages["id"][each.number].tobytes()) for each in chosen]
        rows = Message.objects.filter(pk__in=ids, superseded=False).values_list(
            "pk", "role", "content", "content_blocks", "conversation__user_id", "conversation__app"
        )
        entries = {
            pk: Entry(role, content if blocks is None else blocks, 0)
            for pk, role, content, blocks, *owner in rows
            if owner == [self.scope.user_id, self.scope.app]
        }
        for pk, message in zip(ids, chosen, strict=True):
            if pk in entries and (text := self._text(message.number, entries[pk])):
                yield message, f"{entries[pk].speaker}: {text}"

    def _text(self, number: int, entry: Entry) -> str:
        past = self.past
        segment = past.archive.segment_of(number)
        pk, position = past.order[segment], number - past.archive.starts.item(segment)
        text = past.indexes[pk].masked.get(str(position), entry.text)
        if corrections := past.timeline.corrections.get(pk):
            text = corrections.apply(text)
        for at in (number, number - 1) if position else (number,):
            for statement in filter(self._is_withheld, past.at_message.get(at, ())):
                text = withholding.without(statement, text, is_its_message=at == number)
        return past.secrets.mask(past.removals.apply(text))

    def _is_withheld(self, statement: Statement) -> bool:
        if statement.is_removed:
            return True
        return withholding.goes_out_of_date(statement) and statement.wording not in self._held_wordings

    @cached_property
    def _held_wordings(self) -> set[str]:
        return {each.wording for each in (*self.own, *self.current)}
