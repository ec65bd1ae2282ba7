"""Tags and filters of the conversation list and the transcript."""

from collections.abc import Iterable, Mapping
from typing import Any

from django import template
from django.utils.safestring import SafeString

from conversations.search import excerpts
from conversations.search.folding import fold
from conversations.views.parts import Bubble, lay_out
from ctxkit.templatetags.kit import UNKNOWN, markdown

register = template.Library()

SHOWN_CHARACTERS = 5000
MAX_MARKDOWN_CHARACTERS = 100_000


@register.inclusion_tag("conversations/chat.html")
def chat(messages: Iterable[Mapping[str, Any]], query: str = "") -> dict[str, Any]:
    """The `messages` of a request, as a chat. The page needs css/chat.css."""
    bubbles = lay_out(Bubble(message["role"], message["content"]) for message in messages)
    return {"bubbles": bubbles, "query": query}


@register.inclusion_tag("conversations/passage.html", takes_context=True)
def passage(context: template.Context, text: str, bubble: Bubble | None, style: str) -> dict[str, Any]:
    """Text as "prose" or as "code". A long one is cut, if its message has a page of its own to lead to."""
    query = context.get("query") or ""
    message = bubble.message if bubble and not context.get("uncut") else None
    shown = text[:SHOWN_CHARACTERS] if message else text
    is_prose = style == "prose" and len(shown) <= MAX_MARKDOWN_CHARACTERS
    match_is_cut = len(shown) < len(text) and holds(text, query) and not holds(shown, query)
    return {
        "html": excerpts.marked_html(markdown(shown), query) if is_prose else excerpts.marked(shown, query),
        "is_prose": is_prose,
        "cut": len(text) - len(shown),
        "cut_match": excerpts.excerpt(text, query) if match_is_cut else "",
        "message": message,
        "query": query,
    }


@register.filter
def holds(text: str, query: str) -> bool:
    return bool(query) and fold(query) in fold(text)


@register.filter
def marked(text: str, query: str) -> SafeString:
    return excerpts.marked(text, query)


@register.filter
def latency(milliseconds: int | None) -> str:
    if not milliseconds:
        return UNKNOWN
    return f"{milliseconds} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.1f} s"
