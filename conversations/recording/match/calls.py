"""A model call, as matching sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from django.utils.functional import cached_property

from conversations.context import Content, text_of
from conversations.context.blocks import blocks_of, kind_of
from conversations.context.record import ACKNOWLEDGEMENT, OPENING
from conversations.context.validity import OPENER
from conversations.recording.match.messages import Incoming, MessageRef

DISTINCTIVE = 25  # Characters. A shorter text, such as "No.", is said again by chance.
OPEN_ENDINGS = tuple(':{[(",>`')  # Of a prefill. A finished reply that ends so is longer.
LONGEST_PREFILL = 100  # Characters.
CUT_AWAY = 0  # In `carried`: a tracer cut the request short of any reply that it held.


class Traits(NamedTuple):
    """The evidence of which thread a call belongs to. It is stored with the call, and holds no text."""

    reply: int | None  # A digest that later requests have in `carried`, if the reply comes back.
    carried: tuple[int, ...]  # The same digests, of the request's newest replies. The newest is first.
    question: int  # The digest of the request's newest message.
    is_long_question: bool
    answers_tool: bool
    calls_tool: bool
    prompt: int  # A digest of the prompt, without what usually varies.
    settings: int  # A digest of the model, the limits on the reply, and whether it has tools.
    side_score: int  # How many signs of a side call it shows.
    reply_length: int
    is_timed: bool = True  # These two are as in `Call`.
    continues: int | None = None


@dataclass(frozen=True)
class AgentRoles:
    """What is known of a call's agent. Each role is True for main, False for side, and None if unknown."""

    id: int | None = None
    marked: bool | None = None  # By an operator.
    learnt: bool | None = None  # From the app's other sessions.
    has_task: bool = False  # Its prompt asks for a title, a verdict or the like.


@dataclass
class Placement:
    """Which of a transcript's messages a call held."""

    held: dict[int, MessageRef] = field(default_factory=dict)  # By their indexes in the request, in order.
    altered: list[int] = field(default_factory=list)  # Indexes of those that it sent in other words.
    reply: MessageRef | None = None
    last: MessageRef | None = None  # The request's newest message, or the one that a side call follows.
    is_late: bool = False  # The transcript had already gone on past its reply.


@dataclass(eq=False, kw_only=True)
class Call:
    """A stored call has its `messages`, `reply` and `placement` only while it is being filed again."""

    at: datetime
    traits: Traits | None = None  # None for a call with no messages, and for one that 0.1.0 stored.
    agent: AgentRoles = AgentRoles()
    label: bool | None = None  # Whether the bot said that it is main.
    is_main: bool = True
    is_settled: bool = False  # Its thread is no longer in question.
    exchange_id: int | None = None

    messages: list[Incoming] = field(default_factory=list)
    reply: Incoming | None = None
    sent: list[Incoming] | None = None  # What the gateway sent in place of the bot's `messages`.
    is_timed: bool = True  # If not, `at` is when it arrived, which says little of its place.
    continues: int | None = None  # The digest of the reply that it follows, in a history that a server holds.
    placement: Placement = field(default_factory=Placement)

    @property
    def given_role(self) -> bool | None:
        """Whether it is main, if an operator or the bot has said."""
        return self.label if self.agent.marked is None else self.agent.marked

    @property
    def seen(self) -> list[Incoming]:
        """The messages that the model saw. Its placement is of these."""
        return self.messages if self.sent is None else self.sent

    @cached_property
    def real(self) -> list[int]:
        return real_indexes(self.messages)

    @cached_property
    def history(self) -> list[Incoming]:
        """Its real messages, and then its reply."""
        return [self.messages[index] for index in self.real] + ([self.reply] if self.reply else [])

    @cached_property
    def digests(self) -> list[int]:
        """Of `history`."""
        return [message.digest for message in self.history]


def real_indexes(messages: list[Incoming]) -> list[int]:
    """The indexes of these messages, without a prefill and those that ctxadmin's own contexts add."""
    openings = [opening_words(message) for message in messages]
    ours = {index for index, words in enumerate(openings) if words.startswith((OPENING, OPENER))}
    ours |= {index + 1 for index in ours if openings[index + 1 : index + 2] == [ACKNOWLEDGEMENT]}
    return [index for index in range(len(without_prefill(messages))) if index not in ours]


def without_prefill(messages: Sequence[Incoming]) -> Sequence[Incoming]:
    has_one = len(messages) > 1 and messages[-2].role == "user"
    return messages[:-1] if has_one and is_prefill(messages[-1].role, messages[-1].content) else messages


def is_prefill(role: str, content: Content) -> bool:
    """Whether a request's last message plainly only begins the reply, as `{` and `Answer:` do."""
    if role != "assistant" or any(kind_of(block) != "text" for block in blocks_of(content)):
        return False
    text = text_of(content).rstrip()
    return len(text) <= LONGEST_PREFILL and text.endswith(OPEN_ENDINGS)


def opening_words(message: Incoming) -> str:
    return message.content if isinstance(message.content, str) else text_of(message.content[:1])
