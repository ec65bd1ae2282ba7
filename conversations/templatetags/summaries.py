"""The summary and memory beside a transcript, and the Summary tab's small parts."""

from typing import Any

from django import template
from django.utils.html import format_html

from conversations.context import KeyFact
from conversations.models import Conversation, MemoryItem, Message

register = template.Library()

PANEL_ITEMS = 8


@register.inclusion_tag("summaries/panel.html", takes_context=True)
def summary_panel(context: template.Context, conversation: Conversation) -> dict[str, Any]:
    covered = ["covers_up_to_message__position", "covers_up_to_message__superseded"]
    summaries = conversation.summaries.newest_first().only(
        "conversation", "version", "summary", "source", *covered
    )
    memory = conversation.memory.current().select_related(None).only("conversation", "kind", "text")
    return {
        "conversation": conversation,
        "summary": summaries.first(),
        "memory": sorted(memory[:PANEL_ITEMS], key=MemoryItem.by_kind),
        "perms": context["perms"],
    }


@register.simple_tag
def message_url(conversation: Conversation, position: int) -> str:
    return Message(conversation=conversation, position=position).get_absolute_url()


@register.filter
def with_value_marked(fact: KeyFact) -> str:
    return format_html("{}<strong>{}</strong>{}", *fact.text.partition(fact.value))
