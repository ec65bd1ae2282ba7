"""A conversation that is open for writing. The caller holds the ledger's lock until `save`."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property
from uuid import UUID

from django.utils.text import Truncator

from conversations import search
from conversations.context import (
    Content,
    count_content,
    default_factor,
    has_secret,
    mask,
    starts_turn,
    text_of,
)
from conversations.formats.records import MAX_MESSAGES
from conversations.models import Conversation, Message
from conversations.signals import messages_added
from costs.models import Charge
from costs.pricing import context_window
from ctxkit import bulk
from ctxkit.errors import Refused

NEAR_WINDOW = 0.8
TITLE_LENGTH = 80

_CHANGING = [
    "position",
    "turn",
    "superseded",
    "after_gap",
    "created_at",
    "charge",
    "input_tokens",
    "output_tokens",
    "model_used",
]
_READ = [*_CHANGING, "conversation", "serial", "role", "digest", "tokens"]


class Transcript:
    """`lines` are its current messages, or only the last `tail` of them."""

    def __init__(self, conversation: Conversation, tail: int = MAX_MESSAGES) -> None:
        self.conversation = conversation
        self.is_new = conversation._state.adding
        self.offset = max(0, conversation.message_count - tail)
        stored = conversation.messages.current().filter(position__gte=self.offset).only(*_READ)
        self.lines: list[Message] = [] if self.is_new else list(stored)
        self.added: list[Message] = []
        self._changed: dict[UUID, Message] = {}
        self._as_loaded = _columns(conversation)
        self._turn_starts = _turn_starts(self.lines)
        self._is_revised = False

    @property
    def digests(self) -> list[int]:
        return [line.digest for line in self.lines]

    @cached_property
    def answered(self) -> set[UUID | None]:
        """The replies that have a recorded call."""
        return set() if self.is_new else set(self.conversation.exchanges.values_list("reply", flat=True))

    @cached_property
    def _superseded(self) -> dict[tuple[int, int], Message]:
        """By where each stood, and what it said."""
        rows = self.conversation.messages.filter(superseded=True, position__gte=self.offset)
        loaded = [] if self.is_new else list(rows.only(*_READ, "content", "content_blocks"))
        return {(old.position, old.digest): old for old in loaded}

    def write(self, role: str, content: Content, digest: int, at: datetime) -> Message:
        """A new message, yet to be placed."""
        conversation = self.conversation
        message = Message(
            conversation=conversation,
            serial=conversation.next_serial,
            role=role,
            content=text_of(content),
            content_blocks=None if isinstance(content, str) else content,
            tokens=count_content(content),
            digest=digest,
            created_at=at,
        )
        conversation.next_serial += 1
        conversation.has_secret = conversation.has_secret or has_secret(message.content)
        self.added.append(message)
        return message

    def earlier_version(self, index: int, digest: int) -> Message | None:
        """A replaced message that stood there, and said that."""
        return self._superseded.get((self.offset + index, digest))

    def insert(self, index: int, messages: Sequence[Message]) -> None:
        if (count := self.offset + len(self.lines) + len(messages)) > MAX_MESSAGES:
            raise Refused(
                f"That makes {count:,} messages; a conversation's limit is {MAX_MESSAGES:,}.", status=413
            )
        self._is_revised |= bool(messages) and index < len(self.lines)
        self.lines[index:index] = messages
        for message in messages:
            if message.superseded:
                del self._superseded[message.position, message.digest]
                self.update(message, superseded=False)
            if starts_turn(message.role, message.body):
                self._turn_starts.add(message.pk)
            self.conversation.token_count += message.tokens
        self._renumber(index)

    def move(self, indexes: range, earlier: int) -> None:
        moved = self.lines[indexes.start : indexes.stop]
        self.lines[earlier : indexes.stop] = moved + self.lines[earlier : indexes.start]
        self._is_revised = True
        self._renumber(earlier)

    def supersede_from(self, index: int) -> None:
        replaced, self.lines[index:] = self.lines[index:], []
        self.conversation.token_count -= sum(message.tokens for message in replaced)
        self.set_aside(index, replaced)
        self._is_revised = True
        self._renumber(index)

    def set_aside(self, index: int, messages: Sequence[Message]) -> None:
        """Keep these as a replaced version of what stands from `index` on."""
        turn = self.lines[min(index, len(self.lines) - 1)].turn if self.lines else 1
        for position, message in enumerate(messages, self.offset + index):
            if message.position is None:
                message.position, message.turn = position, turn
            self._superseded[message.position, message.digest] = message
            self.update(message, superseded=True)

    def update(self, message: Message, **changes: object) -> None:
        for name, value in changes.items():
            setattr(message, name, value)
        if not message._state.adding:
            self._changed[message.pk] = message

    def bill(self, reply: Message, charge: Charge) -> None:
        counts = {"input_tokens": charge.prompt_tokens, "output_tokens": charge.output_tokens}
        self.update(reply, charge=charge, model_used=charge.model, **counts)

    def count(self, charge: Charge) -> None:
        if charge.cost_nanos is None:
            self.conversation.unpriced_calls += 1
        else:
            self.conversation.cost_nanos = (self.conversation.cost_nanos or 0) + charge.cost_nanos

    def note_size(self, prompt_tokens: float) -> None:
        window = context_window(self.conversation.model)
        self.conversation.near_window |= window is not None and prompt_tokens >= window * NEAR_WINDOW

    def note_whole_size(self) -> None:
        self.note_size(self.conversation.token_count * default_factor(self.conversation.model))

    def _renumber(self, start: int) -> None:
        turn = self.lines[start - 1].turn if start else 1
        # A greeting belongs to turn 1, and so does the first question.
        has_begun = bool(self.offset) or turn > 1 or any(line.role == "user" for line in self.lines[:start])
        for position, line in enumerate(self.lines[start:], self.offset + start):
            turn += has_begun and line.pk in self._turn_starts
            has_begun = has_begun or line.role == "user"
            if (line.position, line.turn) != (position, turn):
                self.update(line, position=position, turn=turn)
        self.conversation.message_count = self.offset + len(self.lines)

    def _settle(self) -> list[str]:
        """Bring the conversation's columns up to date, and name those that changed."""
        conversation = self.conversation
        conversation.revision += self._is_revised
        if times := [message.created_at for message in self.added]:
            conversation.created_at = min(conversation.created_at, *times)
            conversation.last_updated = max(conversation.last_updated, *times)
        if not conversation.title:
            said = (
                each.content for each in self.added if each.pk in self._turn_starts and each.content.strip()
            )
            conversation.title = Truncator(" ".join(mask(next(said, "")[:1000]).split())).chars(TITLE_LENGTH)
        return [name for name, value in _columns(conversation).items() if value != self._as_loaded[name]]


def save(transcripts: Iterable[Transcript]) -> None:
    """Write many conversations in a few statements."""
    transcripts = list(transcripts)
    for transcript in transcripts:
        if (changed := transcript._settle()) and not transcript.is_new:
            transcript.conversation.save(update_fields=changed)
            if "title" in changed:
                search.retitle(transcript.conversation)
    new = [each.conversation for each in transcripts if each.is_new]
    added = [message for each in transcripts for message in each.added]
    bulk.insert(new)
    bulk.insert(added)
    Message.objects.bulk_update(
        [message for each in transcripts for message in each._changed.values()], _CHANGING, 50
    )
    search.index(added, new)
    for transcript in transcripts:
        if transcript.added:
            messages_added.send(Conversation, conversation=transcript.conversation)


def _columns(conversation: Conversation) -> dict[str, object]:
    return {
        field.attname: getattr(conversation, field.attname) for field in Conversation._meta.concrete_fields
    }


def _turn_starts(lines: list[Message]) -> set[UUID]:
    """Each turn's first user message."""
    return set({line.turn: line.pk for line in reversed(lines) if line.role == "user"}.values())
