"""The Summary tab's small parts."""

from django import template
from django.utils.html import format_html

from conversations.context import KeyFact
from conversations.models import Conversation, Message

register = template.Library()


@register.simple_tag
def message_url(conversation: Conversation, position: int) -> str:
    return Message(conversation=conversation, position=position).get_absolute_url()


@register.filter
def with_value_marked(fact: KeyFact) -> str:
    return format_html("{}<strong>{}</strong>{}", *fact.text.partition(fact.value))
