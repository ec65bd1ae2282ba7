"""A page of a transcript: its messages, grouped into turns."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from conversations.models import Conversation, Message
from conversations.views.parts import Bubble, lay_out

PAGE_SIZE = 40
MAX_REPLACED = 100
REPLACED_CHARACTERS = 600


@dataclass
class Line:
    """A message, with the versions that it replaced."""

    message: Message
    bubble: Bubble
    replaced: list[Message] = field(default_factory=list)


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


class TranscriptPage:
    """The page that holds the message at position `at`, or the last one."""

    def __init__(self, conversation: Conversation, at: int) -> None:
        self.conversation = conversation
        self.last_start = max(conversation.message_count - 1, 0) // PAGE_SIZE * PAGE_SIZE
        self.start = min(at // PAGE_SIZE * PAGE_SIZE, self.last_start)
        self.end = min(self.start + PAGE_SIZE, conversation.message_count)
        self.previous_start = self.start - PAGE_SIZE

    @cached_property
    def lines(self) -> list[Line]:
        # One more at each end, so that no tool call is parted from its result.
        nearby = self.conversation.messages.current().filter(position__range=(self.start - 1, self.end))
        messages = list(nearby.select_related("charge").defer("metadata", "charge__usage", "charge__lines"))
        bubbles = lay_out(Bubble(message.role, message.body, message) for message in messages)
        lines = [Line(message, bubble) for message, bubble in zip(messages, bubbles, strict=True)]
        if self.start and len(lines) > 1 and not lines[1].bubble.folded_into:
            del lines[0]
        return [line for line in lines if line.message.position < self.end]

    @property
    def turns(self) -> list[Turn]:
        return [
            Turn(number, list(run)) for number, run in groupby(self.lines, lambda line: line.message.turn)
        ]
