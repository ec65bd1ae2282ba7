"""Messages and search matches, for Django's templates."""

from collections.abc import Iterable, Mapping
from typing import Any

from django import template
from django.utils.safestring import SafeString

from conversations.search.excerpts import marked
from conversations.search.folding import holds
from conversations.views.markup import draw
from conversations.views.parts import Bubble, lay_out

register = template.Library()
register.filter(holds)
register.filter(marked)


@register.simple_tag
def chat(messages: Iterable[Mapping[str, Any]], query: str = "") -> SafeString:
    """The `messages` of a request, as a chat. The page needs css/chat.css."""
    bubbles = lay_out(Bubble(message["role"], message["content"]) for message in messages)
    return draw("request", bubbles=bubbles, query=query)
