"""Draws messages, from the Jinja templates in templates/chat/.

A page holds hundreds of their tags, and Django's engine takes several times as long over those.
"""

from typing import Any

from django.conf import settings
from django.template.defaultfilters import filesizeformat, truncatechars
from django.urls import reverse
from django.utils.safestring import SafeString
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from conversations.search import excerpts
from conversations.search.folding import holds
from conversations.views.filters import USUAL_STOPS
from ctxkit.templatetags.kit import icon, latency, markdown, moment, number, usd

_environment = Environment(
    loader=FileSystemLoader(settings.TEMPLATE_DIR / "chat"),
    autoescape=True,
    auto_reload=settings.DEBUG,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals.update(icon=icon, reverse=reverse, usual_stops=USUAL_STOPS)
_environment.filters.update(
    excerpt=excerpts.excerpt,
    filesizeformat=filesizeformat,
    holds=holds,
    latency=latency,
    markdown=markdown,
    marked=excerpts.marked,
    marked_html=excerpts.marked_html,
    moment=moment,
    number=number,
    truncatechars=truncatechars,
    usd=usd,
)


def draw(
    name: str, *, query: str = "", at: int | None = None, uncut: bool = False, **values: Any
) -> SafeString:
    """`query` is marked, and the message at position `at` is unfolded. Long text is cut unless `uncut`."""
    template = _environment.get_template(f"{name}.jinja")
    return SafeString(template.render(query=query, at=at, uncut=uncut, **values))
