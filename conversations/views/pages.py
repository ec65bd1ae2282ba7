"""A page of a transcript: its messages in turns, with the calls that they came from."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import attrgetter

from django.db.models import F, QuerySet
from django.db.models.functions import Left

from conversations.models import Conversation, Exchange, Message
from conversations.views.parts import Bubble, lay_out

PAGE_SIZE = 50
MAX_REPLACED = 100
REPLACED_CHARACTERS = 600

_SHOWN = [
    *("conversation", "position", "turn", "role", "content", "content_blocks", "tokens"),
    *("created_at", "pinned", "after_gap", "charge__cost_nanos", "charge__is_partial"),
    *(f"charge__{kind}_tokens" for kind in ("input", "output", "cache_read", "cache_write")),
]


@dataclass
class Line:
    """A message, with the versions that it replaced."""

    message: Message
    bubble: Bubble
    replaced: list[Message] = field(default_factory=list)
    call: Exchange | None = None  # The one that it is the reply of.
    unanswered: list[Exchange] = field(default_factory=list)  # Calls that ended in it, and brought no reply.


@dataclass
class Turn:
    number: int
    lines: list[Line]

    @cached_property
    def costs(self) -> list[int | None]:
        return [line.message.charge.cost_nanos for line in self.lines if line.message.charge]

    @property
    def cost_nanos(self) -> int | None:
        return None if None in self.costs else sum(filter(None, self.costs))

    @property
    def has_reply(self) -> bool:
        return any(line.message.role == Message.Role.ASSISTANT for line in self.lines)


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
        """One more at each end, so that no tool call is parted from its result."""
        nearby = self.conversation.messages.current().filter(position__range=(self.start - 1, self.end))
        # The limit cuts nothing. Without it PostgreSQL expects thousands of rows, and reads every charge.
        return list(nearby.select_related("charge").only(*_SHOWN)[: PAGE_SIZE + 2])

    @cached_property
    def turns(self) -> list[Turn]:
        lines = self._lines()
        self._add_replaced(lines)
        self._add_calls(lines)
        return [Turn(number, list(run)) for number, run in groupby(lines, lambda line: line.message.turn)]

    @cached_property
    def first_cut(self) -> Exchange | None:
        """The first recorded call, on any page, whose request lacked an earlier message."""
        if self.is_whole:
            cuts = (call for call in self._nearby_calls if call.lacked and call.lacked > 0)
            return min(cuts, key=attrgetter("position", "pk"), default=None)
        cut = self._calls.filter(held_count__lte=F("last__position"))
        return cut.order_by("last__position", "pk").first()

    @cached_property
    def first_miss(self) -> Exchange | None:
        return self.conversation.exchanges.first_miss() if self.conversation.forgot else None

    @cached_property
    def _calls(self) -> QuerySet[Exchange]:
        calls = self.conversation.exchanges.placed().filter(last__superseded=False)
        return calls.defer("failure_key", "held", "held_count", "extra", "model")

    @cached_property
    def _nearby_calls(self) -> list[Exchange]:
        nearby = self._calls.filter(last__position__range=(self.start - 2, self.end))
        return list(nearby.order_by("created_at", "pk"))

    def _lines(self) -> list[Line]:
        bubbles = lay_out(Bubble(message.role, message.body, message) for message in self.messages)
        lines = [Line(message, bubble) for message, bubble in zip(self.messages, bubbles, strict=True)]
        if self.start and len(lines) > 1 and not lines[1].bubble.folded_into:
            del lines[0]
        return [line for line in lines if line.message.position < self.end]

    def _add_replaced(self, lines: list[Line]) -> None:
        if self.conversation.next_serial == self.conversation.message_count:
            return
        at = {line.message.position: line for line in lines}
        replaced = self.conversation.messages.filter(superseded=True, position__gte=self.start)
        if self.start < self.last_start:
            replaced = replaced.filter(position__lt=self.end)
        openings = replaced.only("conversation", "position", "role", "created_at")
        openings = openings.annotate(opening=Left("content", REPLACED_CHARACTERS))
        for old in openings.order_by("serial")[:MAX_REPLACED] if lines else []:
            at.get(old.position, lines[-1]).replaced.append(old)

    def _add_calls(self, lines: list[Line]) -> None:
        by_id = {line.message.pk: line for line in lines}
        for call in self._nearby_calls:
            if call.reply_id in by_id:
                line = by_id[call.reply_id]
                line.call = call
                if call.charge_id == line.message.charge_id:
                    call.charge = line.message.charge  # It is loaded already.
            elif call.reply_id is None and call.last_id in by_id:
                by_id[call.last_id].unanswered.append(call)
