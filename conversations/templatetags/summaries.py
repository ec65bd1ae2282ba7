"""The summary and memory beside a transcript, and the Summary tab's small parts."""

from typing import Any

from django import template
from django.utils.html import format_html

from conversations.context import KeyFact
from conversations.models import Conversation, MemoryItem, Message
from conversations.summaries import versions

register = template.Library()

PANEL_ITEMS = 8


@register.inclusion_tag("summaries/panel.html", takes_context=True)
def summary_panel(context: template.Context, conversation: Conversation) -> dict[str, Any]:
    return {
        "conversation": conversation,
        "summary": versions.newest(conversation),
        "memory": sorted(conversation.memory.current()[:PANEL_ITEMS], key=MemoryItem.by_kind),
        "perms": context["perms"],
    }


@register.simple_tag
def message_url(conversation: Conversation, position: int) -> str:
    return Message(conversation=conversation, position=position).get_absolute_url()


@register.filter
def with_value_marked(fact: KeyFact) -> str:
    return format_html("{}<strong>{}</strong>{}", *fact.text.partition(fact.value))
