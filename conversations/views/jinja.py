"""The environment of Django's Jinja2 backend, which renders the messages of a chat from templates/chat/.

A page holds hundreds of their tags, and Django's own template language is several times slower at those.
"""

from typing import Any

from django.template.defaultfilters import filesizeformat
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.safestring import SafeString
from jinja2 import Environment, StrictUndefined

from conversations.call_notes import notes_of
from conversations.filters import USUAL_STOPS
from conversations.search import excerpts
from conversations.search.folding import holds
from ctxkit.templatetags.kit import icon, latency, markdown, moment, number, truncatechars, usd


def environment(**options: Any) -> Environment:
    jinja = Environment(**options)
    jinja.undefined = StrictUndefined
    jinja.globals.update(icon=icon, reverse=reverse, usual_stops=USUAL_STOPS)
    jinja.filters.update(
        excerpt=excerpts.excerpt,
        filesizeformat=filesizeformat,
        holds=holds,
        latency=latency,
        markdown=markdown,
        marked=excerpts.marked,
        marked_html=excerpts.marked_html,
        moment=moment,
        notes=notes_of,
        number=number,
        truncatechars=truncatechars,
        usd=usd,
    )
    return jinja


def render_chat(
    template: str, *, query: str = "", at: int | None = None, truncate: bool = True, **context: Any
) -> SafeString:
    """Render a chat template, with `query` highlighted and the message at position `at` expanded."""
    context |= {"query": query, "at": at, "truncate": truncate}
    return SafeString(render_to_string(template, context, using="jinja2"))
