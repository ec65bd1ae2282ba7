"""Saving whole conversations and appending messages. `calls` does the same for live calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from difflib import SequenceMatcher

from django.utils import timezone

from conversations.formats.records import MAX_MESSAGES, ConversationIn, MessageIn, as_uuid
from conversations.models import Conversation, Message
from conversations.recording import billing, digests, transcript
from conversations.recording.alignment import align
from conversations.recording.sessions import free_id
from conversations.recording.transcript import Transcript
from conversations.recording.twins import SAME_CALL_WITHIN
from costs import ledger
from ctxkit.errors import Refused

MOST_COMPARED = 4_000_000  # Pairs of messages. Comparing is quadratic.
APPENDING_TAIL = 500  # Stored messages that are read, to number what is added after them.


@dataclass(frozen=True)
class Saved:
    conversation: Conversation
    created: bool
    added: int
    messages: list[Message]  # One for each of the record's.


def save_conversation(record: ConversationIn, *, recognise: bool = True) -> Saved:
    """Saving a record again adds nothing. With `recognise`, one that has no id is known by its messages."""
    said = [digests.of_message(message.role, message.content) for message in record.messages]
    with ledger.locked():
        found = _by_id(record) or (_by_messages(record, said) if recognise else None)
        opened = Transcript(found or _new(record), tail=MAX_MESSAGES if said else 0)
        _adopt(opened.conversation, record)
        lines = _Merge(opened, record.messages, said, record.created_at or timezone.now()).run()
        return _finish(opened, record.messages, lines)


def append(conversation_id: object, messages: Sequence[MessageIn]) -> Saved:
    said = [digests.of_message(message.role, message.content) for message in messages]
    with ledger.locked():
        conversation = Conversation.objects.filter(pk=str(conversation_id)).first()
        if conversation is None:
            raise Refused("There is no such conversation.", status=404)
        opened = Transcript(conversation, tail=APPENDING_TAIL)
        merge = _Merge(opened, messages, said, timezone.now())
        merge.add(range(len(messages)), len(opened.lines))
        return _finish(opened, messages, merge.lines)


class _Merge:
    """Merges a record's messages into a transcript. Nothing is removed: a file may hold only a part."""

    def __init__(
        self, opened: Transcript, messages: Sequence[MessageIn], said: list[int], at: datetime
    ) -> None:
        self.opened, self.messages, self.said = opened, messages, said
        self.lines: dict[int, Message] = {}
        self.times = []
        for message in messages:
            at = message.created_at or at
            self.times.append(at)

    def run(self) -> dict[int, Message]:
        pairs = self._pairs()
        stored = self.opened.lines
        self.lines = {index: stored[at] for index, at in pairs}
        last_index, last_at = pairs[-1] if pairs else (-1, len(stored) - 1)
        if last_index + 1 < len(self.said):
            self._add_ending(last_index + 1, last_at + 1)
        for (before, before_at), (index, at) in reversed(list(zip([(-1, -1), *pairs], pairs, strict=False))):
            # Where both have something between two matches, it is the same messages in another form.
            if at - before_at == 1 or before < 0 or index - before != at - before_at:
                self.add(range(before + 1, index), at)
            else:
                self.lines |= zip(range(before + 1, index), stored[before_at + 1 : at], strict=True)
        return self.lines

    def add(self, indexes: range, at: int, *, revive: bool = False) -> None:
        for index in indexes:
            earlier = (
                self.opened.earlier_version(at + index - indexes[0], self.said[index]) if revive else None
            )
            self.lines[index] = earlier or self._write(index)
        if indexes:
            self.opened.insert(at, [self.lines[index] for index in indexes])

    def _add_ending(self, start: int, at: int) -> None:
        rivals, given_time = self.opened.lines[at:], self.messages[start].created_at
        if rivals and given_time and given_time < rivals[0].created_at:
            self.add(range(start, len(self.said)), at)
            return
        if rivals:
            self.opened.supersede_from(at)
        self.add(range(start, len(self.said)), at, revive=bool(rivals))

    def _pairs(self) -> list[tuple[int, int]]:
        """Each message of the record that is stored already: its index, and the stored one's."""
        stored, said = self.opened.digests, self.said
        if not stored or not said:
            return []
        by_id = {line.pk: at for at, line in enumerate(self.opened.lines)}
        known = [
            (index, by_id[pk])
            for index, each in enumerate(self.messages)
            if (pk := as_uuid(each.id)) in by_id
        ]
        if len(known) == len(stored) and sorted(known, key=lambda pair: pair[1]) == known:
            return known
        common = next(
            (at for at, (a, b) in enumerate(zip(stored, said, strict=False)) if a != b),
            min(len(stored), len(said)),
        )
        if common and self._is_same_time(0, 0):
            rest = SequenceMatcher(None, said[common:], stored[common:], autojunk=False)
            blocks = (
                rest.get_matching_blocks()
                if (len(said) - common) * (len(stored) - common) <= MOST_COMPARED
                else []
            )
            runs = [(0, 0, common), *((common + a, common + b, size) for a, b, size in blocks)]
            return [(index + step, at + step) for index, at, size in runs for step in range(size)]
        for at in (at for at, digest in enumerate(stored) if digest == said[0] and self._is_same_time(0, at)):
            if stored[at : at + len(said)] == said:
                return [(index, at + index) for index in range(len(said))]
        match = align(stored, said)
        return sorted(match.pairs.items()) if len(match.pairs) > 1 else []

    def _is_same_time(self, index: int, at: int) -> bool:
        """Roughly, since a live call and a database row note it at different moments."""
        given = self.messages[index].created_at
        return given is None or given <= self.opened.lines[at].created_at + SAME_CALL_WITHIN

    def _write(self, index: int) -> Message:
        given = self.messages[index]
        message = self.opened.write(given.role, given.content, self.said[index], self.times[index])
        message.metadata, message.pinned, message.model_used = given.metadata, given.pinned, given.model
        message.input_tokens, message.output_tokens = given.input_tokens, given.output_tokens
        return message


def _finish(opened: Transcript, messages: Sequence[MessageIn], lines: dict[int, Message]) -> Saved:
    pairs = [(messages[index], lines[index]) for index in sorted(lines)]
    _keep_ids([(given, line) for given, line in pairs if line._state.adding])
    billing.bill(opened, pairs)
    if opened.added:
        opened.note_whole_size()
    transcript.save([opened])
    return Saved(opened.conversation, opened.is_new, len(opened.added), [line for _, line in pairs])


def _keep_ids(new: list[tuple[MessageIn, Message]]) -> None:
    wanted = {pk: line for given, line in reversed(new) if (pk := as_uuid(given.id))}
    for pk in wanted.keys() - Message.objects.only("pk").in_bulk(wanted).keys():
        wanted[pk].pk = pk


def _by_id(record: ConversationIn) -> Conversation | None:
    own = Conversation.objects.filter(user_id=record.user_id)
    pk = as_uuid(record.id)
    session = record.session_id or (str(pk) if pk else "")
    return (own.filter(pk=pk).first() if pk else None) or (
        own.filter(session_id=session).first() if session else None
    )


def _by_messages(record: ConversationIn, said: list[int]) -> Conversation | None:
    """The conversation that this record repeats, or has grown from."""
    if record.id or record.session_id or not said:
        return None
    openings = Message.objects.filter(digest=said[0], position=0, conversation__user_id=record.user_id)
    if first_time := record.messages[0].created_at:
        openings = openings.filter(created_at=first_time)
    alike = Conversation.objects.filter(pk__in=openings.values("conversation"), session_id=None)
    for conversation in alike.filter(message_count__lte=len(said)).order_by("-message_count"):
        if (
            list(conversation.messages.current().values_list("digest", flat=True))
            == said[: conversation.message_count]
        ):
            return conversation
    return None


def _new(record: ConversationIn) -> Conversation:
    times = [message.created_at for message in record.messages if message.created_at]
    started = record.created_at or min(times, default=timezone.now())
    return Conversation(
        id=free_id(record.id or record.session_id),
        user_id=record.user_id,
        session_id=record.session_id or None,
        created_at=started,
        last_updated=record.last_updated or started,
        is_archived=record.is_archived,
        is_sample=record.is_sample,
    )


def _adopt(conversation: Conversation, record: ConversationIn) -> None:
    """What a record leaves out stays as it is."""
    named = (message.model for message in reversed(record.messages) if message.model)
    conversation.model = record.model or next(named, conversation.model)
    for name in ("app", "title", "system_prompt", "tools", "metadata"):
        setattr(conversation, name, getattr(record, name) or getattr(conversation, name))
