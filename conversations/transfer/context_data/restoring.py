"""Reading the data back in. A conversation that is here already gains what it lacks, and loses nothing."""

from collections.abc import Iterator, Sequence
from typing import Any

from conversations.context.edits import trace_operator_sentences
from conversations.formats.records import Record
from conversations.models import (
    Bookmark,
    Conversation,
    Fact,
    FactCorrection,
    MemoryItem,
    Message,
    ProbeAnswer,
    Summary,
)
from conversations.summaries import versions
from conversations.transfer.context_data import policies
from conversations.transfer.context_data.schemas import ContextData, ProbeIn
from costs.models import Charge
from ctxkit.errors import Refused

_EDITED_COLUMNS = ["kind", "text", "edited_by", "edited_at", "extracted_text", "earlier_texts", "is_deleted"]


def restore(
    conversation: Conversation, data: ContextData, messages: Sequence[Message], *, is_new: bool
) -> list[str]:
    """Save the data, and return a warning for each part of it that is not in use as the file had it.

    Call it in a transaction, after the charges are stored. `messages` are the stored ones, by their index in
    the export. Those of a conversation that is not new may stop before the replaced ones.
    """
    importer = _Importer(conversation, data, messages, is_new)
    importer.pins()
    importer.facts()
    importer.probes()
    return [
        *policies.restore(conversation, data, is_new=is_new),
        *importer.summaries(),
        *importer.memory(),
        *importer.fact_corrections(),
    ]


class _Importer:
    def __init__(
        self, conversation: Conversation, data: ContextData, messages: Sequence[Message], is_new: bool
    ) -> None:
        self.conversation, self.data, self.messages, self.is_new = conversation, data, messages, is_new

    def pins(self) -> None:
        pinned = [message.pk for message in map(self._message, self.data.pinned) if message]
        if Message.objects.filter(pk__in=pinned, pinned=False).update(pinned=True):
            self.conversation.revise()

    def facts(self) -> None:
        if self.data.facts:
            known = set(self.conversation.facts.values_list("text", flat=True))
            new = [Fact(**self._columns(row)) for row in self.data.facts if row.text not in known]
            Fact.objects.bulk_create(new)

    def probes(self) -> None:
        if self.data.probes:
            known = set(self.conversation.probes.values_list("question", "keywords"))
            for row in self.data.probes:
                if (row.question, row.keywords) not in known:
                    self._add_probe(row)

    def summaries(self) -> Iterator[str]:
        rows = sorted({row.version: row for row in self.data.summaries}.items())
        given = [Summary(**self._columns(row, "covers_up_to_message")) for _, row in rows]
        if not given:
            return
        if not any("operator_sentences" in row.model_fields_set for _, row in rows):
            trace_operator_sentences(given)
        in_use = versions.lock(self.conversation)
        if in_use is None:
            Summary.objects.bulk_create(given)
            return
        stored = {(each.created_at, each.source): each for each in self.conversation.summaries.all()}
        numbers: dict[int | None, int] = {}
        newest = in_use
        for summary in given:
            number, known = summary.version, stored.get((summary.created_at, summary.source))
            if known is None:
                summary.based_on = numbers.get(summary.based_on)
                versions.add(self.conversation, summary, after=newest)
                known = newest = summary
            numbers[number] = known.version
        is_ahead = in_use.version in numbers.values()
        if (
            newest is not in_use
            and not is_ahead
            and (in_use.operator_sentences or not newest.operator_sentences)
        ):
            yield f"The summary here stays in use. The file's was added as version {newest.version}."
            self._repeat(in_use, after=newest)

    def memory(self) -> Iterator[str]:
        stored = (
            {_identity(item): item for item in self.conversation.memory.all()} if self.data.memory else {}
        )
        new = []
        for row in self.data.memory:
            if self._message(row.message) is None:
                continue
            item = MemoryItem(**self._columns(row, "message", "ended_by"))
            own = stored.get(_identity(item))
            if own is None:
                new.append(item)
            elif _is_edited(item) and not _is_edited(own):
                edit = {column: getattr(item, column) for column in _EDITED_COLUMNS}
                MemoryItem.objects.filter(pk=own.pk).update(ended_by=item.ended_by, **edit)
            elif _is_edited(item) and item.etag != own.etag:
                yield "A memory item keeps the edit that was made here, and not the file's."
        MemoryItem.objects.bulk_create(new)
        if last_read := self._message(self.data.memory_up_to):
            Bookmark.objects.get_or_create(
                conversation=self.conversation, defaults={"memory_up_to_message": last_read}
            )

    def fact_corrections(self) -> Iterator[str]:
        for row in self.data.fact_corrections:
            own, _ = FactCorrection.objects.get_or_create(
                conversation=self.conversation, value=row.value, defaults=dict(row)
            )
            if own.corrected_value != row.corrected_value:
                yield "A key fact keeps the correction that was made here, and not the file's."

    def _add_probe(self, row: ProbeIn) -> None:
        probe = self.conversation.probes.create(**row.model_dump(exclude={"answers"}))
        own_charges = Charge.objects.filter(conversation_id=self.conversation.pk)
        ProbeAnswer.objects.bulk_create(
            ProbeAnswer(
                probe=probe,
                charge=own_charges.filter(key=answer.charge_key).first(),
                **answer.model_dump(exclude={"charge_key"}),
            )
            for answer in {answer.strategy: answer for answer in row.answers}.values()
        )

    def _repeat(self, summary: Summary, *, after: Summary) -> None:
        """Add a copy of a version as the newest."""
        copy = Summary(based_on=summary.version)
        for column in ["summary", "source", "author", "operator_sentences", "is_redacted", "charge_keys"]:
            setattr(copy, column, getattr(summary, column))
        copy.covers_up_to_message_id = summary.covers_up_to_message_id
        versions.add(self.conversation, copy, after=after)

    def _columns(self, row: Record, *links: str) -> dict[str, Any]:
        messages = {name: self._message(getattr(row, name)) for name in links}
        return {**dict(row), **messages, "conversation": self.conversation}

    def _message(self, index: int | None) -> Message | None:
        if index is not None and index >= len(self.messages) and self.is_new:
            raise Refused('"ctxadmin" refers to a message that the record lacks.')
        return None if index is None or index >= len(self.messages) else self.messages[index]


def _identity(item: MemoryItem) -> tuple[object, str]:
    return item.message_id, item.extracted_text or item.text


def _is_edited(item: MemoryItem) -> bool:
    return bool(item.edited_by) or item.is_deleted
