"""Tags and filters of the conversation list and the transcript."""

from collections.abc import Iterable, Mapping
from typing import Any

from django import template
from django.template.loader import render_to_string
from django.utils.html import format_html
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


@register.simple_tag(takes_context=True)
def passage(context: template.Context, text: str, bubble: Bubble | None, style: str) -> SafeString:
    """Text as "prose" or as "code". A long one is cut, if its message has a page of its own to lead to."""
    query = context.get("query") or ""
    message = bubble.message if bubble and not context.get("uncut") else None
    shown = text[:SHOWN_CHARACTERS] if message else text
    if style == "prose" and len(shown) <= MAX_MARKDOWN_CHARACTERS:
        html = format_html(
            '<div class="prose" dir="auto">{}</div>', excerpts.marked_html(markdown(shown), query)
        )
    else:
        html = format_html("<pre>{}</pre>", excerpts.marked(shown, query))
    if len(shown) == len(text):
        return html
    match_is_cut = holds(text, query) and not holds(shown, query)
    rest = {
        "cut": len(text) - len(shown),
        "cut_match": excerpts.excerpt(text, query) if match_is_cut else "",
        "message": message,
        "query": query,
    }
    return html + render_to_string("conversations/rest.html", rest)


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
