"""The Summary tab's small parts."""

from django import template
from django.utils.html import format_html

from conversations.context import Corrections, KeyFact
from conversations.context.corrections import Replacement
from conversations.corrections import corrected_summary, corrections_of, with_corrected_text
from conversations.models import Conversation, MemoryItem, Message, Summary

register = template.Library()


@register.simple_tag
def message_url(conversation: Conversation, position: int) -> str:
    return Message(conversation=conversation, position=position).get_absolute_url()


@register.filter
def with_value_marked(fact: KeyFact) -> str:
    return format_html("{}<strong>{}</strong>{}", *fact.text.partition(fact.value))


@register.filter
def short_replacements(item: MemoryItem) -> list[Replacement]:
    """Without those that only repeat a shorter one, such as the whole text."""
    every = item.replacements
    whole = item.text.strip(".!。！ ")
    return [each for each in every if each.new != whole] or every[:1]


@register.simple_tag
def corrected(
    conversation: Conversation, summary: Summary | None, memory: list[MemoryItem]
) -> dict[str, object]:
    """The summary's text and the memory items, as they are sent."""
    corrections = corrections_of(conversation) if summary or memory else Corrections()
    return {
        "summary": summary and corrected_summary(summary, corrections).text,
        "memory": with_corrected_text(memory, corrections),
    }
