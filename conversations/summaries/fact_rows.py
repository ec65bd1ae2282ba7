"""The key facts that were found, as the Summary tab lists them beside their corrections."""

from dataclasses import dataclass

from conversations.context import Corrections, History, KeyFact, key_facts
from conversations.context.corrections import REMOVED
from conversations.models import Conversation, FactCorrection


@dataclass(frozen=True)
class FactRow:
    value: str  # As it was said.
    current: str  # As it is sent.
    label: str
    fact: KeyFact | None  # None if only its correction is left.
    correction: FactCorrection | None

    @property
    def is_struck(self) -> bool:
        return REMOVED in self.current

    @property
    def is_changed(self) -> bool:
        return self.current != self.value


def fact_rows(
    conversation: Conversation, history: History, corrections: Corrections, limit: int, also: str = ""
) -> list[FactRow]:
    """The highest-ranked facts, and however low they rank, those that were corrected and the value `also`."""
    stored = {row.value: row for row in conversation.fact_corrections.order_by("pk")}
    ranked = key_facts(history, limit=None if stored or also else limit)
    facts = {
        fact.value: fact
        for rank, fact in enumerate(ranked)
        if rank < limit or fact.value in stored or fact.value == also
    }
    return [
        FactRow(
            value,
            corrections.apply(value),
            corrections.apply(facts[value].label) if value in facts else "",
            facts.get(value),
            stored.get(value),
        )
        for value in dict.fromkeys([*facts, *stored])
    ]
