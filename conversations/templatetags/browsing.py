"""Messages and search matches, for Django's templates."""

from collections.abc import Iterable, Mapping
from typing import Any

from django import template
from django.utils.safestring import SafeString

from conversations.call_notes import notes_of
from conversations.search.excerpts import marked
from conversations.search.folding import holds
from conversations.views.jinja import render_chat
from conversations.views.parts import DisplayMessage, fill_parts

register = template.Library()
register.filter(holds)
register.filter(marked)
register.filter("notes", notes_of)


@register.simple_tag
def chat(messages: Iterable[Mapping[str, Any]], query: str = "") -> SafeString:
    """The `messages` of a request, as a chat. The page needs css/chat.css."""
    displays = fill_parts(DisplayMessage(message["role"], message["content"]) for message in messages)
    return render_chat("request.jinja", displays=displays, query=query)
