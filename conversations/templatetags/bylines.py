"""The parts of a message's first line. A page has dozens, and as templates they took half of its time."""

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

from conversations.models import Message
from costs.models import Charge
from ctxkit.templatetags.kit import icon, usd

register = template.Library()

_HANDLES = (
    '<span class="handles"><a href="{url}" title="The whole message, and its JSON">~{tokens} tokens</a> '
    '{pin} <a href="?at={at}#m{at}" title="Link to this message">#{number}</a></span>'
)
_PIN = (
    '<button id="pin-{at}" class="button quiet small" form="pins" formaction="{url}" hx-post="{url}" '
    'hx-swap="outerHTML" name="pinned" value="{toggled}" aria-pressed="{pressed}" '
    'aria-label="Pin message {number}" '
    'title="The hybrid and recall strategies keep a pinned message in every request">{icon}{label}</button>'
)
_PINNED = SafeString('<span class="badge accent">Pinned</span>')


@register.simple_tag(takes_context=True)
def handles(context: template.Context, message: Message) -> SafeString:
    """Its size, which leads to its own page, its pin, and a link to it."""
    url, at = f"{context['transcript_url']}messages/{message.pk}/", message.position
    pin = pin_button(message, f"{url}pin/") if context["may_pin"] else _PINNED if message.pinned else ""
    return format_html(_HANDLES, url=url, tokens=f"{message.tokens:,}", pin=pin, at=at, number=at + 1)


def pin_button(message: Message, url: str) -> SafeString:
    pressed, toggled, label = ("true", "false", "Pinned") if message.pinned else ("false", "true", "")
    state, at = {"pressed": pressed, "toggled": toggled, "label": label}, message.position
    return format_html(_PIN, url=url, at=at, number=at + 1, icon=icon("pin"), **state)


@register.filter
def token_counts(charge: Charge) -> str:
    cached = f" ({charge.cache_read_tokens:,} cached)" if charge.cache_read_tokens else ""
    return f"{charge.prompt_tokens:,} in{cached} · {charge.output_tokens:,} out"


@register.filter
def cost_link(charge: Charge) -> SafeString:
    cost = "Unpriced" if charge.cost_nanos is None else usd(charge.cost_nanos)
    return format_html(
        '<a class="cost" href="{}" title="How it was priced">{}</a>', charge.get_absolute_url(), cost
    )
