"""The memory items of several conversations as one timeline, in which a newer statement replaces an older."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from uuid import UUID

from django.db.models import Case, Q, QuerySet, When

from conversations.context import Corrections
from conversations.context.corrections import REMOVED
from conversations.corrections import corrections_of
from conversations.models import Conversation, FactCorrection, MemoryItem
from conversations.summaries.memory import denials
from conversations.summaries.memory.topics import normalised, topic_of


@dataclass(eq=False)
class Statement:
    """A memory item, with operators' corrections applied."""

    pk: int
    conversation_id: UUID
    position: int
    kind: str
    topic: str
    text: str
    extracted_text: str  # Before an operator's edit.
    said_at: datetime
    edited_at: datetime | None
    is_removed: bool
    ended_position: int | None  # In its own conversation.
    until: datetime | None
    replaced_by: "Statement | None" = field(default=None, repr=False)

    @property
    def since(self) -> datetime:
        """An operator's correction is a newer statement than the one that it corrects."""
        return max(self.edited_at or self.said_at, self.said_at)

    @property
    def is_denial(self) -> bool:
        return self.ended_position == self.position

    @property
    def is_outdated(self) -> bool:
        """Whether something else now stands in its place. A repeat does not count."""
        is_repeated = self.replaced_by and self.replaced_by.wording == self.wording
        return self.until is not None and not (self.is_removed or self.is_denial or is_repeated)

    @cached_property
    def wording(self) -> str:
        return normalised(self.text)

    @property
    def wordings(self) -> list[str]:
        """What its repeats are known by: those of what an operator corrected are too."""
        return [self.wording, normalised(self.extracted_text)] if self.extracted_text else [self.wording]

    def holds_at(self, moment: datetime | None) -> bool:
        """None is now."""
        if self.is_removed or self.is_denial:
            return False
        if moment is None:
            return self.until is None
        return self.said_at <= moment and (self.until is None or moment < self.until)


class Timeline:
    def __init__(self, conversations: QuerySet[Conversation]) -> None:
        self.corrections = _corrections(conversations)
        self.statements = sorted(
            _read(conversations, self.corrections), key=lambda each: (each.since, each.pk)
        )
        self._by_topic: dict[str, Statement] = {}
        self._by_wording: dict[str, Statement] = {}
        self._by_term: dict[str, list[Statement]] = defaultdict(list)
        self._without_terms: list[Statement] = []  # Terms are found only once a denial needs them.
        removed = {wording for each in self.statements if each.is_removed for wording in each.wordings}
        for statement in self.statements:
            statement.is_removed |= not statement.edited_at and not removed.isdisjoint(statement.wordings)
            self._add(statement)

    def current(self) -> list[Statement]:
        """Oldest first."""
        return [each for each in self.statements if each.holds_at(None)]

    def replaced_by(self, newer: Statement) -> list[Statement]:
        """The earlier statements that it repeats, gives a new value to, or denies."""
        if newer.is_denial:
            found: Iterable[Statement | None] = self._denied_by(newer)
        else:
            found = [self._by_topic.get(newer.topic), *map(self._by_wording.get, newer.wordings)]
        return [old for old in found if old and old.until is None and old.since <= newer.since]

    def index_terms(self) -> None:
        """After this, `replaced_by` changes nothing, so threads can share the timeline."""
        while self._without_terms:
            statement = self._without_terms.pop()
            for term in denials.subject_of(statement.text) if statement.until is None else ():
                self._by_term[term].append(statement)

    def _add(self, statement: Statement) -> None:
        for old in self.replaced_by(statement):
            old.until, old.replaced_by = statement.since, statement
        if statement.until is None:
            self._without_terms.append(statement)
            self._by_wording |= dict.fromkeys(statement.wordings, statement)
            if statement.topic:
                self._by_topic[statement.topic] = statement

    def _denied_by(self, statement: Statement) -> Iterator[Statement]:
        self.index_terms()
        for denial in denials.denials_in(statement.text):
            near = {old for term in denial.subject for old in self._by_term.get(term, ())}
            for old in filter(None, {*near, self._by_topic.get(denial.scope)}):
                if old.until is None and denial.takes_back(old.kind, old.topic, old.text):
                    yield old


def _corrections(conversations: QuerySet[Conversation]) -> dict[UUID, Corrections]:
    edited = MemoryItem.objects.filter(conversation__in=conversations).exclude(edited_by="")
    corrected = FactCorrection.objects.filter(conversation__in=conversations)
    pks = edited.values_list("conversation", flat=True).union(
        corrected.values_list("conversation", flat=True)
    )
    return {pk: corrections_of(Conversation(pk=pk)) for pk in pks}


def _read(conversations: QuerySet[Conversation], corrections: dict[UUID, Corrections]) -> Iterator[Statement]:
    def of_ending(column: str) -> Case:
        return Case(When(Q(ended_by__superseded=False), then=f"ended_by__{column}"))

    items = MemoryItem.objects.filter(conversation__in=conversations, message__superseded=False)
    for row in items.values_list(
        *("pk", "conversation", "message__position", "kind", "topic", "text", "extracted_text"),
        *("message__created_at", "edited_at", "is_deleted", of_ending("position"), of_ending("created_at")),
    ):
        statement = Statement(*row)
        if applying := corrections.get(statement.conversation_id):
            applying = applying.limited_to(statement.extracted_text) if statement.edited_at else applying
            statement.text = applying.apply(statement.text, [statement.text] if statement.edited_at else [])
            statement.until = statement.until or (statement.said_at if REMOVED in statement.text else None)
        statement.topic = topic_of(statement.kind, statement.topic, statement.text)
        yield statement
