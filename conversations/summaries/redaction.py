"""Removing an edited or deleted message's old text from summaries, memory and facts."""

from collections.abc import Collection
from uuid import UUID

from django.contrib.admin.models import LogEntry
from django.contrib.contenttypes.models import ContentType
from django.db import transaction

from conversations.context.corrections import REMOVED, holds
from conversations.context.edits import values_in
from conversations.models import Bookmark, Conversation, Fact, MemoryItem, Message, Summary
from conversations.summaries import rolling, versions
from conversations.summaries.memory import extraction
from conversations.summaries.quotes import Quotes, spaced_words

MAX_FACT_CHARACTERS = 500


@transaction.atomic
def forget_message(
    conversation: Conversation,
    message: Message,
    old_text: str,
    new_text: str | None,
    *,
    deleted_with: Collection[UUID] = (),
) -> None:
    """Call it in the transaction that changes or deletes the message, before it does. None is a deletion.

    What a model wrote from the message goes whole, since it may paraphrase. What rules or operators wrote
    loses only its quotes. `deleted_with` names any other messages that are about to be deleted.
    """
    if new_text is not None and (not old_text or holds(new_text, old_text)):
        return  # Text was only added.
    versions.lock(conversation)
    _restart_jobs(conversation)
    redaction = _Redaction(conversation, message, old_text, new_text, deleted_with)
    redaction.summaries()
    redaction.memory()
    redaction.facts()
    redaction.fact_corrections()
    Bookmark.objects.filter(conversation=conversation).update(draft=None)
    if new_text is None:
        redaction.move_coverage_marks()


def _restart_jobs(conversation: Conversation) -> None:
    """A job under way has read the old text, and would save it again."""
    for work in (rolling.roll, extraction.extract):
        job = work.latest(conversation.pk)
        if job and job.is_active:
            job.cancel()
            work.enqueue(conversation.pk, **job.arguments)


class _Redaction:
    def __init__(
        self,
        conversation: Conversation,
        message: Message,
        old_text: str,
        new_text: str | None,
        deleted_with: Collection[UUID],
    ) -> None:
        self.conversation, self.message = conversation, message
        self.old_text, self.new_text = old_text, new_text
        self.others = conversation.messages.exclude(pk__in=[message.pk, *deleted_with])
        self.quotes = Quotes(old_text, new_text or "", self._is_in_other_message)

    def summaries(self) -> None:
        has_read: set[int | None] = set()
        has_model_text: set[int | None] = set()
        for summary in self.conversation.summaries.newest_first().reverse():
            if summary.based_on in has_read or not 0 < summary.covers <= self.message.position:
                has_read.add(summary.version)
            if summary.based_on in has_model_text or summary.source == Summary.Source.MODEL:
                has_model_text.add(summary.version)
            before = summary.summary, summary.operator_sentences
            if summary.version in has_read and summary.version in has_model_text:
                _keep_only_operator_sentences(summary)
            self._remove_quotes(summary)
            if (summary.summary, summary.operator_sentences) != before:
                summary.save(update_fields=["summary", "operator_sentences", "is_redacted"])

    def memory(self) -> None:
        changed = []
        for item in self.conversation.memory.all():
            extracted = item.extracted_text or ("" if item.edited_by else item.text)
            is_stale = self._is_stale(item, extracted)
            if is_stale and (item.is_deleted or not item.edited_by):
                changed.append(item.pk)
                item.delete()
            elif item.edited_by:
                changed.append(item.pk)
                self._keep_edit(item, is_stale)
        _unname_in_admin_log(MemoryItem, changed)

    def facts(self) -> None:
        changed = []
        for fact in self.conversation.facts.all():
            if (text := self.quotes.removed_from(fact.text)) != fact.text:
                changed.append(fact.pk)
                self.conversation.facts.filter(pk=fact.pk).update(text=text[:MAX_FACT_CHARACTERS])
        _unname_in_admin_log(Fact, changed)

    def fact_corrections(self) -> None:
        """The operator's value outlives the one that it corrected, as a fact of their own."""
        for row in self.conversation.fact_corrections.all():
            if holds(self.old_text, row.value) and not self.quotes.is_still_said(row.value):
                row.delete()
                value = self.quotes.removed_from(row.corrected_value)
                if value not in ("", row.value, REMOVED) and not self.quotes.is_still_said(value):
                    kind = values_in(self.old_text).get(row.value, "value")
                    self._add_fact(f"Corrected {kind}: {value}", row.author)

    def move_coverage_marks(self) -> None:
        if not self.message.superseded:
            previous = self._previous()
            covering = self.conversation.summaries.filter(covers_up_to_message=self.message)
            covering.update(covers_up_to_message=previous)
            Bookmark.objects.filter(memory_up_to_message=self.message).update(memory_up_to_message=previous)

    def _remove_quotes(self, summary: Summary) -> None:
        lines = []
        for line in summary.summary.splitlines():
            without = self.quotes.removed_from(line)
            is_extract = line.startswith(("- User: ", "- Assistant: "))
            if without == line or not is_extract or any(own in line for own in summary.operator_sentences):
                lines.append(without)
        if lines != summary.summary.splitlines():
            summary.summary = "\n".join(lines)
        sentences = map(self.quotes.removed_from, summary.operator_sentences)
        summary.operator_sentences = [each for each in sentences if each in summary.summary]

    def _is_stale(self, item: MemoryItem, extracted: str) -> bool:
        """Whether what was extracted came from the old text."""
        if item.message_id != self.message.pk:
            return self.quotes.removed_from(extracted) != extracted
        said = extracted.removeprefix("Assistant: ")
        return self.new_text is None or spaced_words(said) not in spaced_words(self.new_text)

    def _keep_edit(self, item: MemoryItem, is_stale: bool) -> None:
        if is_stale:
            self._keep_correcting(item)
            item.extracted_text, item.topic, item.earlier_texts = "", "", []
        item.text = self.quotes.removed_from(item.text)
        item.earlier_texts = [text for text in item.earlier_texts if self.quotes.removed_from(text) == text]
        if item.message_id == self.message.pk and self.new_text is None:
            nearest = None if self.message.superseded else self._previous() or self.others.current().first()
            if nearest is None:
                if item.is_current and not self.message.superseded:
                    self._add_fact(item.text, item.edited_by)
                item.delete()
                return
            item.message = nearest
        item.save()

    def _keep_correcting(self, item: MemoryItem) -> None:
        """A value that the edit replaced may still be in another message."""
        values = values_in(item.extracted_text)
        for old, new in item.replacements:
            if old in values and self.quotes.is_still_said(old):
                correction = {"corrected_value": "" if new == REMOVED else new, "author": item.edited_by}
                self.conversation.fact_corrections.get_or_create(value=old, defaults=correction)

    def _add_fact(self, text: str, author: str) -> None:
        self.conversation.facts.create(text=text[:MAX_FACT_CHARACTERS], author=author)

    def _previous(self) -> Message | None:
        return self.others.current().filter(position__lt=self.message.position).last()

    def _is_in_other_message(self, text: str) -> bool:
        found = self.others.filter(content__contains=text).values_list("content", flat=True)
        return any(holds(content, text) for content in found.iterator())


def _keep_only_operator_sentences(summary: Summary) -> None:
    own = sorted(summary.operator_sentences, key=summary.summary.find)
    if spaced_words(" ".join(own)) != spaced_words(summary.summary):
        summary.summary, summary.is_redacted = "\n".join(own), True


def _unname_in_admin_log(model: type[MemoryItem | Fact], ids: list[int]) -> None:
    """Django's admin log names a row by its text."""
    if ids:
        entries = LogEntry.objects.filter(content_type=ContentType.objects.get_for_model(model))
        entries.filter(object_id__in=map(str, ids)).update(object_repr=str(model._meta.verbose_name))
