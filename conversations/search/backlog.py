"""Indexing that is too much for the transaction that caused it. A job does it a piece at a time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple
from uuid import UUID, uuid4

from conversations.models import SearchEntry, UnindexedMessage
from conversations.search.folding import MAX_GROWTH, MAX_QUERY_LENGTH, searchable
from costs import ledger
from ctxkit import bulk, jobs, slices
from ctxkit.models import Job

PIECE = 100_000  # Characters of folded text.
OVERLAP = MAX_QUERY_LENGTH * MAX_GROWTH  # So that any match lies whole in one piece.
BATCH = 500


class _Piece(NamedTuple):
    row: UnindexedMessage
    start: int
    text: str
    is_last: bool


def add(conversation_and_message_ids: Sequence[tuple[UUID, UUID]]) -> None:
    """Each call gets a job of its own, since one that is already running might just be ending."""
    if conversation_and_message_ids:
        batch = uuid4()
        bulk.insert(
            [
                UnindexedMessage(conversation_id=conversation_id, message_id=message_id, batch=batch)
                for conversation_id, message_id in conversation_and_message_ids
            ]
        )
        index_batch.enqueue(batch)


def discard(message_ids: Iterable[Any]) -> None:
    UnindexedMessage.objects.filter(message__in=message_ids).delete()


def remove_later(entry_ids: list[int]) -> None:
    if entry_ids:
        remove_entries.enqueue(uuid4(), ids=entry_ids)


@jobs.work("index")
def index_batch(job: Job) -> None:
    weighed = ((piece, 2 * len(piece.text) + slices.ROW_WEIGHT) for piece in _pieces(UUID(job.subject)))
    for pieces in slices.by_weight(weighed):
        _store(pieces)


@jobs.work("unindex")
def remove_entries(job: Job) -> None:
    ids = job.arguments["ids"]
    for start in range(0, len(ids), BATCH):
        slices.delete(SearchEntry.objects.filter(pk__in=ids[start : start + BATCH]))


def _pieces(batch: UUID) -> Iterator[_Piece]:
    rows = UnindexedMessage.objects.filter(batch=batch).select_related("message", "conversation")
    rows = rows.only("indexed_characters", "message__content", "conversation__user_id").order_by("pk")
    after = 0
    while some := list(rows.filter(pk__gt=after)[:BATCH]):
        after = some[-1].pk
        for row in some:
            text = searchable(row.message.content)
            for start in range(row.indexed_characters, len(text), PIECE):
                yield _Piece(row, start, text[start : start + PIECE + OVERLAP], start + PIECE >= len(text))


def _store(pieces: list[_Piece]) -> None:
    """A piece is passed over if its message was edited or deleted, or if another worker has stored it."""
    with ledger.locked(*{piece.row.conversation.user_id for piece in pieces}):
        rows = UnindexedMessage.objects.filter(pk__in={piece.row.pk for piece in pieces})
        progress = dict(rows.select_for_update().values_list("pk", "indexed_characters"))
        due = [piece for piece in pieces if progress.get(piece.row.pk, piece.start + 1) <= piece.start]
        bulk.insert(
            [
                SearchEntry(conversation_id=row.conversation_id, message_id=row.message_id, text=text)
                for row, _, text, _ in due
            ]
        )
        rows.filter(pk__in=[piece.row.pk for piece in due if piece.is_last]).delete()
        if due and not due[-1].is_last:
            rows.filter(pk=due[-1].row.pk).update(indexed_characters=due[-1].start + PIECE)
