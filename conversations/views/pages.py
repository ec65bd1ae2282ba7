"""A page of a transcript: its messages in turns, with the calls that they came from."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import attrgetter

from django.db.models import F, QuerySet
from django.db.models.functions import Left

from conversations.models import Conversation, Exchange, Message
from conversations.views.parts import DisplayMessage, fill_parts
from conversations.views.side_calls import Cost, Group, Placer

PAGE_SIZE = 50
MAX_REPLACED = 100
REPLACED_CHARACTERS = 600

_SHOWN = [
    *("conversation", "position", "turn", "role", "content", "content_blocks", "tokens"),
    *("created_at", "pinned", "after_gap", "digest", "charge__cost_nanos", "charge__is_partial"),
    *(f"charge__{kind}_tokens" for kind in ("input", "output", "cache_read", "cache_write")),
]


@dataclass
class TranscriptRow:
    """A message, with the versions that it replaced."""

    message: Message
    display: DisplayMessage
    replaced: list[Message] = field(default_factory=list)
    call: Exchange | None = None  # The call that this message is the reply to.
    unanswered: list[Exchange] = field(default_factory=list)  # Calls that followed it and got no reply.


@dataclass
class Turn:
    number: int
    rows: list[TranscriptRow]
    side: list[Group] = field(default_factory=list)

    @cached_property
    def costs(self) -> list[int | None]:
        return [row.message.charge.cost_nanos for row in self.rows if row.message.charge]

    @property
    def cost(self) -> Cost:
        """Of its replies and its side calls."""
        return Cost.of([*self.costs, *self._side_amounts])

    @property
    def side_cost(self) -> Cost:
        return Cost.of(self._side_amounts)

    @property
    def side_count(self) -> int:
        return sum(len(group.calls) for group in self.side)

    @property
    def side_names(self) -> list[str]:
        return list(dict.fromkeys(group.calls[0].name for group in self.side))

    @property
    def _side_amounts(self) -> list[int | None]:
        return [amount for group in self.side for amount in group.amounts]

    @property
    def has_reply(self) -> bool:
        return any(row.message.role == Message.Role.ASSISTANT for row in self.rows)


class TranscriptPage:
    """The page that holds the message at position `at`, or the last one."""

    def __init__(self, conversation: Conversation, at: int) -> None:
        self.conversation = conversation
        self.last_start = max(conversation.message_count - 1, 0) // PAGE_SIZE * PAGE_SIZE
        self.start = min(at // PAGE_SIZE * PAGE_SIZE, self.last_start)
        self.end = min(self.start + PAGE_SIZE, conversation.message_count)
        self.previous_start = self.start - PAGE_SIZE
        self.is_whole = self.last_start == 0  # Most conversations fit, and need no more queries.

    @cached_property
    def messages(self) -> list[Message]:
        """The page's messages and one more at each end, so that a tool call is shown with its result."""
        nearby = self.conversation.messages.current().filter(position__range=(self.start - 1, self.end))
        # The limit cuts nothing. Without it PostgreSQL expects thousands of rows, and reads every charge.
        return list(nearby.select_related("charge").only(*_SHOWN)[: PAGE_SIZE + 2])

    @cached_property
    def turns(self) -> list[Turn]:
        rows = self._rows()
        self._add_replaced(rows)
        self._add_calls(rows)
        turns = {number: Turn(number, list(run)) for number, run in groupby(rows, attrgetter("message.turn"))}
        if rows:
            for message, group in Placer(self.messages, self.start, self.end, self._nearby_calls).placed():
                turns[message.turn].side.append(group)
        return list(turns.values())

    @cached_property
    def first_cut(self) -> Exchange | None:
        """The first recorded call, on any page, whose request lacked an earlier message."""
        if self.is_whole:
            cuts = (call for call in self._nearby_calls if call.lacks_messages)
            return min(cuts, key=attrgetter("position", "pk"), default=None)
        cut = self._calls.filter(held_count__lte=F("last__position")).exclude(
            details__has_any_keys=["server_history", "content_cut"]
        )
        return cut.order_by("last__position", "pk").first()

    @cached_property
    def first_miss(self) -> Exchange | None:
        return self.conversation.exchanges.first_miss() if self.conversation.forgot else None

    @cached_property
    def _calls(self) -> QuerySet[Exchange]:
        calls = self.conversation.exchanges.main().placed().filter(last__superseded=False)
        return calls.defer("failure_key", "held", "held_count", "extra", "prompt", "traits", "model")

    @cached_property
    def _nearby_calls(self) -> list[Exchange]:
        nearby = self._calls.filter(last__position__range=(self.start - 2, self.end))
        return list(nearby.order_by("created_at", "pk"))

    def _rows(self) -> list[TranscriptRow]:
        displays = fill_parts(
            DisplayMessage(message.role, message.body, message) for message in self.messages
        )
        rows = [
            TranscriptRow(message, display) for message, display in zip(self.messages, displays, strict=True)
        ]
        if self.start and len(rows) > 1 and not rows[1].display.shown_under:
            del rows[0]
        return [row for row in rows if row.message.position < self.end]

    def _add_replaced(self, rows: list[TranscriptRow]) -> None:
        if self.conversation.next_serial == self.conversation.message_count:
            return
        at = {row.message.position: row for row in rows}
        replaced = self.conversation.messages.filter(superseded=True, position__gte=self.start)
        if self.start < self.last_start:
            replaced = replaced.filter(position__lt=self.end)
        openings = replaced.only("conversation", "position", "role", "created_at")
        openings = openings.annotate(opening=Left("content", REPLACED_CHARACTERS))
        for old in openings.order_by("serial")[:MAX_REPLACED] if rows else []:
            at.get(old.position, rows[-1]).replaced.append(old)

    def _add_calls(self, rows: list[TranscriptRow]) -> None:
        by_id = {row.message.pk: row for row in rows}
        for call in self._nearby_calls:
            if call.reply_id in by_id:
                row = by_id[call.reply_id]
                row.call = call
                if call.charge_id == row.message.charge_id:
                    call.charge = row.message.charge  # It is loaded already.
            elif call.reply_id is None and call.last_id in by_id:
                by_id[call.last_id].unanswered.append(call)
