"""The side calls on a page of a transcript, each under the turn that caused it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Q, QuerySet

from conversations.models import Exchange, Message
from conversations.models.agent import UNNAMED_AGENT
from conversations.recording.match.calls import Traits

TASKS_AFTER_REPLY = ("title", "suggestions")
TASKS_BEFORE_REPLY = ("rewrite",)


class SideCall(NamedTuple):
    """Plain columns, since a page may add up thousands."""

    pk: int
    position: int | None  # Of the transcript's newest message at its time.
    created_at: datetime
    latency_ms: int | None
    traits: Traits | None
    agent_id: int | None
    name: str
    task: str | None
    model: str
    charge_id: int | None
    cost_nanos: int | None
    has_failed: bool

    @property
    def ended_at(self) -> datetime:
        return self.created_at + timedelta(milliseconds=self.latency_ms or 0)


class Cost(NamedTuple):
    """The sum of some charges."""

    nanos: int | None  # None if no charge has a price.
    unpriced: int

    @classmethod
    def of(cls, amounts: Iterable[int | None]) -> "Cost":
        charged = list(amounts)
        priced = [each for each in charged if each is not None]
        return cls(sum(priced) if priced else None, len(charged) - len(priced))


@dataclass
class Group:
    """One side call, or the calls of a sub-agent's tool loop. The last one's request holds the whole loop."""

    calls: list[SideCall]

    @property
    def amounts(self) -> list[int | None]:
        return [call.cost_nanos for call in self.calls if call.charge_id]

    @property
    def cost(self) -> Cost:
        return Cost.of(self.amounts)

    @property
    def latency_ms(self) -> int:
        return sum(call.latency_ms or 0 for call in self.calls)

    @property
    def has_failed(self) -> bool:
        return any(call.has_failed for call in self.calls)


def of(conversation_id: UUID) -> QuerySet[Exchange]:
    return Exchange.objects.filter(conversation=conversation_id, is_main=False).order_by("created_at", "pk")


def read(calls: QuerySet[Exchange]) -> Iterator[SideCall]:
    rows = calls.values_list(
        *("pk", "last__position", "created_at", "latency_ms", "traits", "agent_id", "agent__name"),
        *("agent__task", "model", "charge_id", "charge__cost_nanos", "error"),
    )
    for row in rows:
        columns: dict[str, Any] = dict(zip(SideCall._fields, row, strict=True))
        columns["traits"] = columns["traits"] and Traits(*columns["traits"])
        columns["name"] = columns["name"] or UNNAMED_AGENT
        columns["has_failed"] = columns["has_failed"] is not None
        yield SideCall(**columns)


def grouped(calls: Iterable[SideCall]) -> list[Group]:
    """A call that answers the tool use of its agent's earlier call joins that call's group."""
    groups: list[Group] = []
    by_reply: dict[tuple[int | None, int | None, int | None], Group] = {}
    for call in calls:
        traits, group = call.traits, None
        if traits and traits.answers_tool and traits.carried:
            group = by_reply.get((call.position, call.agent_id, traits.carried[0]))
        if group is None:
            groups.append(group := Group([]))
        group.calls.append(call)
        if traits:
            by_reply[call.position, call.agent_id, traits.reply] = group
    return groups


class Placer:
    """Finds the message that each group belongs with, on the page from `start` to before `end`.

    `messages` are the page's and one more at each end, so two pages agree about a group between them.
    """

    def __init__(self, messages: Sequence[Message], start: int, end: int, main: Iterable[Exchange]) -> None:
        self._messages = {message.position: message for message in messages}
        self._first, self._start, self._end = messages[0], start, end
        self._latencies = {call.reply_id: call.latency_ms or 0 for call in main}

    def placed(self) -> Iterator[tuple[Message, Group]]:
        nearby = Q(last__position__gte=self._start - 1) if self._start else Q()
        if self._end in self._messages:
            nearby &= Q(last__position__lt=self._end) | Q(last__position__isnull=True)
        groups = grouped(read(of(self._first.conversation_id).filter(nearby)))
        questions = self._questions() if groups else {}
        for group in groups:
            if self._start <= (position := self._place(group, questions)) < self._end:
                yield self._messages[position], group

    def _questions(self) -> dict[int, int]:
        """The digest of each turn's opening message. The first may be on an earlier page."""
        asked = [each for each in reversed(self._messages.values()) if each.role == Message.Role.USER]
        questions = {each.turn: each.digest for each in asked}
        if self._start:
            earlier = Message.objects.current().filter(
                conversation=self._first.conversation_id, turn=self._first.turn, role=Message.Role.USER
            )
            questions |= dict(earlier.values_list("turn", "digest")[:1])
        return questions

    def _place(self, group: Group, questions: dict[int, int]) -> int:
        position = group.calls[0].position
        position = 0 if position is None else min(position, max(self._messages))
        if not self._comes_later(group, position, questions):
            return position
        # A call that was reported before earlier ones may be several turns behind.
        position += 1
        while position + 1 < self._end and self._comes_later(group, position, questions):
            position += 1
        return position

    def _comes_later(self, group: Group, position: int, questions: dict[int, int]) -> bool:
        """Whether it belongs with the next message rather than this one."""
        this, following = self._messages[position], self._messages.get(position + 1)
        first = group.calls[0]
        if following is None or first.created_at < this.created_at:
            return False
        if following.created_at <= first.created_at:
            return True
        if following.turn == this.turn:
            return False
        asked = first.traits and first.traits.question
        is_this, is_next = asked == questions.get(this.turn), asked == following.digest
        if first.traits and is_this != is_next:
            return is_next
        if first.task in TASKS_AFTER_REPLY + TASKS_BEFORE_REPLY:
            return first.task in TASKS_BEFORE_REPLY
        replied_at = this.created_at + timedelta(milliseconds=self._latencies.get(this.pk, 0))
        return following.created_at - group.calls[-1].ended_at < first.created_at - replied_at
