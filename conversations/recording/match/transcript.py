"""A conversation's messages in order, as digests. It notes each change, for `store` to write."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

from conversations.context import starts_turn
from conversations.formats.records import MAX_MESSAGES
from conversations.recording import digests
from conversations.recording.match.messages import Incoming, MessageRef
from ctxkit.errors import Refused


class Transcript:
    """`messages` are the current ones from position `offset` on. Call `renumber` after the last change."""

    def __init__(
        self,
        stored: Iterable[MessageRef] = (),
        *,
        offset: int = 0,
        next_serial: int = 0,
        read_text: Callable[[MessageRef], str] = lambda message: "",
    ) -> None:
        self.offset, self.next_serial = offset, next_serial
        self.messages: list[MessageRef] = []
        self.superseded: list[MessageRef] = []
        for message in stored:
            (self.superseded if message.superseded else self.messages).append(message)
        for opening in {each.turn: each for each in reversed(self.messages) if each.role == "user"}.values():
            opening.starts_turn = True
        self.answered: set[MessageRef] = set()  # Replies that have a recorded call.
        self._read_text = read_text
        self._versions = {(each.position, each.digest): each for each in self.superseded}
        self._first_turn = self.messages[0].turn if offset and self.messages else 1
        self.mark_stored()

    def mark_stored(self) -> None:
        """Start a new list of changes."""
        self.added: list[MessageRef] = []
        self.originals: dict[MessageRef, dict[str, Any]] = defaultdict(dict)  # Of the changed attributes.
        self.is_revised = False  # Something other than appending has happened.
        self._withdrawn: dict[int, deque[MessageRef]] = defaultdict(deque)
        self._numbered = len(self.messages)

    def __len__(self) -> int:
        return self.offset + len(self.messages)

    @property
    def digests(self) -> list[int]:
        return [message.digest for message in self.messages]

    @property
    def removed(self) -> list[MessageRef]:
        """Messages that were withdrawn, and that no call has brought back."""
        return [message for same in self._withdrawn.values() for message in same]

    @property
    def only_appends(self) -> bool:
        added = self.added
        return (
            not self.is_revised
            and not self.originals
            and self.messages[len(self.messages) - len(added) :] == added
        )

    def take_back_added(self) -> list[MessageRef]:
        """Undo the changes of a transcript that `only_appends`, so that `add_again` can make some of them."""
        added = self.added
        del self.messages[len(self.messages) - len(added) :]
        self.next_serial -= len(added)
        self.mark_stored()
        return added

    def add_again(self, messages: Sequence[MessageRef]) -> None:
        self.insert(len(self.messages), messages)
        self.added += messages
        self.next_serial += len(messages)

    def text_of(self, message: MessageRef) -> str:
        return message.incoming.text if message.incoming else self._read_text(message)

    def is_version(self, sent: Incoming, stored: MessageRef) -> bool:
        """Bots put retrieved text, a summary or a footer around a message once, and leave it off later.

        In the middle of other text it must have its own lines or tags, since a summary may quote it.
        """
        if sent.role != stored.role:
            return False
        short, long = sorted([sent.text.strip(), self.text_of(stored).strip()], key=len)
        if not short:
            return False
        is_set_off = any(f"{before}{short}{after}" in long for before, after in ("\n\n", "><"))
        return long.startswith(short) or long.endswith(short) or is_set_off

    def create(self, incoming: Incoming, at: datetime) -> MessageRef:
        """A message that is yet to be placed. A withdrawn one is used again, so that it keeps its id."""
        if same := self._withdrawn.get(incoming.digest):
            message = same.popleft()
            self.update(message, created_at=at, after_gap=False)
        else:
            form = (
                digests.of_form(incoming.content) if incoming.extra else incoming.form
            )  # Only content is kept.
            message = MessageRef(None, self.next_serial, incoming.role, incoming.digest, form, at)
            message.incoming = incoming
            self.next_serial += 1
            self.added.append(message)
        message.starts_turn = starts_turn(incoming.role, incoming.content)
        return message

    def revive(self, index: int, incoming: Incoming) -> MessageRef | None:
        """A superseded message that stood at that place and said the same. It is yet to be placed."""
        if message := self._versions.pop((self.offset + index, incoming.digest), None):
            message.starts_turn = starts_turn(incoming.role, incoming.content)
        return message

    def check_room(self, more: int) -> None:
        if (count := len(self) + more) > MAX_MESSAGES:
            raise Refused(
                f"That makes {count:,} messages; a conversation's limit is {MAX_MESSAGES:,}.", status=413
            )

    def insert(self, index: int, messages: Sequence[MessageRef]) -> None:
        self.check_room(len(messages))
        if messages:
            self._change_from(index)
            self.messages[index:index] = messages
        for message in messages:
            if message.superseded:
                self.update(message, superseded=False)

    def move(self, indexes: range, earlier: int) -> None:
        self._change_from(earlier)
        moved = self.messages[indexes.start : indexes.stop]
        self.messages[earlier : indexes.stop] = moved + self.messages[earlier : indexes.start]

    def supersede(self, indexes: range) -> None:
        self._change_from(indexes.start)
        self.set_aside(indexes.start, self.messages[indexes.start : indexes.stop])
        del self.messages[indexes.start : indexes.stop]

    def set_aside(self, index: int, messages: Sequence[MessageRef]) -> None:
        """Keep these as a superseded version of what stands from `index` on."""
        turn = self.messages[min(index, len(self.messages) - 1)].turn if self.messages else 1
        for position, message in enumerate(messages, self.offset + index):
            self.update(message, superseded=True, position=position, turn=message.turn or turn or 1)
            self._versions[position, message.digest] = message
            self.superseded.append(message)

    def withdraw(self, messages: Collection[MessageRef]) -> None:
        """Take these out. Those that `create` is not asked for again will be deleted."""
        if not messages:
            return
        self._change_from(0)
        for message in dict.fromkeys([*self.messages, *self.superseded]):
            if message in messages:
                self._withdrawn[message.digest].append(message)
        self.messages = [each for each in self.messages if each not in messages]
        self.superseded = [each for each in self.superseded if each not in messages]
        self._versions = {place: each for place, each in self._versions.items() if each not in messages}

    def rewrite(self, message: MessageRef, *, starts_turn: bool) -> None:
        if message.starts_turn != starts_turn:
            message.starts_turn = starts_turn
            self._change_from(self.messages.index(message))

    def update(self, message: MessageRef, **changes: Any) -> None:
        for name, value in changes.items():
            if message.id and value != getattr(message, name):
                self.originals[message].setdefault(name, getattr(message, name))
            setattr(message, name, value)

    def renumber(self) -> None:
        start = self._numbered
        turn = self.messages[start - 1].turn if start else self._first_turn
        # A greeting belongs to turn 1, and so does the first question.
        has_begun = self.offset > 0 or turn > 1 or any(each.role == "user" for each in self.messages[:start])
        for position, message in enumerate(self.messages[start:], self.offset + start):
            turn += has_begun and message.starts_turn and position > self.offset
            has_begun = has_begun or message.role == "user"
            if (message.position, message.turn) != (position, turn):
                self.update(message, position=position, turn=turn)
        self._numbered = len(self.messages)

    def _change_from(self, index: int) -> None:
        self.is_revised |= index < len(self.messages)
        self._numbered = min(self._numbered, index)
