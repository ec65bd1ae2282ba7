"""Reads a conversation's edited memory items and corrected key facts as the context engine's corrections."""

from collections.abc import Iterable

from conversations.context import Corrections, History, StoredCorrection, StoredMemory, StoredSummary
from conversations.context.facts import first_mention
from conversations.context.record import memory_line
from conversations.models import Conversation, FactCorrection, MemoryItem, Summary


def corrections_of(conversation: Conversation) -> Corrections:
    """For correcting text. Only with a history are there lines for key facts."""
    return Corrections.of(stored_corrections(conversation))


def stored_corrections(conversation: Conversation, history: History | None = None) -> list[StoredCorrection]:
    """Oldest first."""
    items = conversation.memory.current().exclude(edited_by="")
    dated = [(item.edited_at or item.created_at, _of_item(item)) for item in items]
    dated += [(row.edited_at, _of_fact(row, history)) for row in conversation.fact_corrections.all()]
    return [correction._replace(made_at=at) for at, correction in sorted(dated, key=lambda pair: pair[0])]


def corrected_summary(summary: Summary, corrections: Corrections) -> StoredSummary:
    covers = 0 if summary.is_redacted else summary.covers
    return StoredSummary(summary.summary, covers, tuple(summary.operator_sentences)).corrected(corrections)


def with_corrected_text(items: Iterable[MemoryItem], corrections: Corrections) -> list[MemoryItem]:
    """The items, each with its `corrected_text` set."""
    items = list(items)
    for item in items:
        applying = corrections.limited_to(item.extracted_text) if item.edited_by else corrections
        item.corrected_text = applying.apply(item.text, [item.text] if item.edited_by else [])
    return items


def _of_item(item: MemoryItem) -> StoredCorrection:
    line = memory_line(StoredMemory(item.kind, item.text, item.message.position))
    return StoredCorrection(
        line, item.message.position, item.extracted_text, tuple(item.replacements), kind=item.kind
    )


def _of_fact(row: FactCorrection, history: History | None) -> StoredCorrection:
    said = first_mention(history, row.value) if history else None
    if said is None:
        return StoredCorrection("", 0, row.value, tuple(row.replacements))
    label = said.first.label
    line = "" if row.corrected_value in ("", row.value) else f"{label} {row.corrected_value}"
    return StoredCorrection(line, said.first_at, f"{label} {row.value}", tuple(row.replacements))
