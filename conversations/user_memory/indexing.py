"""Each conversation's recall index. It is made when a context first needs it, and stored for the next."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID
from zlib import crc32

import numpy as np
from django.db import OperationalError
from django.db.models import Q
from django.dispatch import receiver

from conversations.context import Entry, History, KnownSecrets, count_text, known_secrets, masked_text
from conversations.context.archive import MESSAGE, TERM, Segment, hashed_terms
from conversations.models import Conversation, Message, RecallIndex
from conversations.signals import message_redacted
from costs import ledger

VERSION = 2  # Raise it when terms or masking change, and every index is made again.
LONGEST_QUOTE = 20_000  # Characters. A longer message could never fit.
READ_AT_ONCE = 50
LOADED_AT_ONCE = 500
MOST_REREAD = 400

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


class State(NamedTuple):
    """A conversation's messages are the same as long as this is."""

    pk: UUID
    revision: int
    message_count: int


class Index(NamedTuple):
    revision: int
    segment: Segment
    masked: dict[str, str]  # By position, the texts that held a secret.
    secrets: tuple[str, ...] = ()  # Never stored.

    def is_of(self, state: State) -> bool:
        return (self.revision, len(self.segment.messages)) == (state.revision, state.message_count)


def indexes_of(user_id: str, states: Sequence[State], known: dict[UUID, Index]) -> dict[UUID, Index]:
    """From those that this process knows, or else the stored ones, or else the messages."""
    found = {each.pk: known[each.pk] for each in states if each.pk in known}
    found |= _stored([each.pk for each in states if each.pk not in found or not found[each.pk].is_of(each)])
    due = [each for each in states if each.pk not in found or not found[each.pk].is_of(each)]
    for start in range(0, len(due), READ_AT_ONCE):
        made = _made(due[start : start + READ_AT_ONCE], found)
        _store(user_id, made)
        found |= made
    return {each.pk: found[each.pk] for each in states}


def secrets_of(indexes: Iterable[Index]) -> KnownSecrets:
    """One conversation may repeat, with no label, what another has shown to be a secret."""
    return KnownSecrets(secret for index in indexes for secret in index.secrets)


def microseconds(moment: datetime) -> int:
    return (moment - EPOCH) // MICROSECOND


@receiver(message_redacted)
def _forget_old_text(conversation: Conversation, **signal: Any) -> None:
    RecallIndex.objects.filter(pk=conversation.pk).delete()


def _stored(pks: Sequence[UUID]) -> Iterator[tuple[UUID, Index]]:
    for start in range(0, len(pks), LOADED_AT_ONCE):
        rows = RecallIndex.objects.filter(pk__in=pks[start : start + LOADED_AT_ONCE], version=VERSION)
        for pk, revision, messages, terms, masked in rows.values_list(
            "pk", "revision", "messages", "terms", "masked"
        ):
            segment = Segment(np.frombuffer(messages, MESSAGE), np.frombuffer(terms, TERM))
            yield pk, Index(revision, segment, masked, _secrets_at(pk, map(int, masked)) if masked else ())


def _secrets_at(pk: UUID, positions: Iterable[int]) -> tuple[str, ...]:
    """Read again from the messages that held them. The message before each may have asked for it."""
    wanted = {at for position in sorted(positions)[:MOST_REREAD] for at in (position - 1, position)}
    messages = Message.objects.current().filter(conversation=pk, position__in=wanted)
    return tuple(known_secrets(History(Entry(each.role, each.body, 0) for each in messages)))


def _made(states: Sequence[State], stale: dict[UUID, Index]) -> dict[UUID, Index]:
    """One that has only grown is read from its last indexed message, unless a secret needs all of it."""
    grown = {
        each.pk: old
        for each in states
        if (old := stale.get(each.pk))
        and old.revision == each.revision
        and 0 < len(old.segment.messages) < each.message_count
        and not old.masked
    }
    wanted = Q(conversation__in=[each.pk for each in states if each.pk not in grown])
    for pk, old in grown.items():
        wanted |= Q(conversation=pk, position__gte=len(old.segment.messages) - 1)
    messages = defaultdict(list)
    fields = "conversation", "role", "content", "content_blocks", "created_at"
    for message in Message.objects.current().filter(wanted).only(*fields):
        messages[message.conversation_id].append(message)

    made = {}
    for state in states:
        new = _index(state.revision, messages[state.pk])
        if old := grown.get(state.pk):
            new = _joined(old, new) or _made([state], {})[state.pk]
        made[state.pk] = new
    return made


def _joined(old: Index, new: Index) -> Index | None:
    (messages, terms), added = old.segment, new.segment
    if new.masked or added.messages["id"][:1].tobytes() != messages["id"][-1:].tobytes():
        return None
    added_terms = added.terms[added.messages["terms"][0] :]
    segment = Segment(np.concatenate([messages, added.messages[1:]]), np.concatenate([terms, added_terms]))
    return Index(new.revision, segment, {})


def _index(revision: int, messages: Sequence[Message]) -> Index:
    history = History(Entry(each.role, each.body, 0) for each in messages)
    rows, terms, masked = [], list[int](), {}
    secrets = known_secrets(history)
    for position, (message, entry) in enumerate(zip(messages, history.entries, strict=True)):
        text = secrets.mask(masked_text(history, position))
        if text != entry.text:
            masked[str(position)] = text[:LONGEST_QUOTE]
        is_quoted = entry.role != "system" and text.strip() and len(text) <= LONGEST_QUOTE
        hashes = hashed_terms(text) if is_quoted else []
        tokens = count_text(f"{entry.speaker}: {text}\n") if is_quoted else 0
        rows.append(
            (message.pk.bytes, microseconds(message.created_at), tokens, len(hashes), crc32(text.encode()))
        )
        terms += hashes
    return Index(revision, Segment(np.array(rows, MESSAGE), np.array(terms, TERM)), masked, tuple(secrets))


def _store(user_id: str, made: dict[UUID, Index]) -> None:
    """Under the user's lock, so that nothing is stored of a text that was edited or erased meanwhile.

    It only saves work, so a context does not fail for want of the lock.
    """
    with suppress(OperationalError), ledger.locked(user_id):
        unchanged = set(
            Conversation.objects.filter(pk__in=made, user_id=user_id).values_list("pk", "revision")
        )
        rows = [
            RecallIndex(
                conversation_id=pk,
                version=VERSION,
                revision=revision,
                messages=segment.messages.tobytes(),
                terms=segment.terms.tobytes(),
                masked=masked,
            )
            for pk, (revision, segment, masked, _) in made.items()
            if (pk, revision) in unchanged
        ]
        RecallIndex.objects.bulk_create(
            rows,
            update_conflicts=True,
            unique_fields=["conversation"],
            update_fields=["version", "revision", "messages", "terms", "masked"],
        )
