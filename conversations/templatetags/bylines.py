"""The parts of a message's first line. A page has dozens, and as templates they took half of its time.

They hold only numbers and our own URLs, so nothing here is escaped. Keep users' text out of them.
"""

from django import template
from django.utils.safestring import SafeString

from conversations.models import Message
from costs.models import Charge
from ctxkit.templatetags.kit import icon, usd

register = template.Library()


@register.simple_tag(takes_context=True)
def handles(context: template.Context, message: Message) -> SafeString:
    """Its size, which leads to its own page, its pin, and a link to it."""
    url, at = f"{context['transcript_url']}messages/{message.pk}/", message.position
    badge = '<span class="badge accent">Pinned</span>' if message.pinned else ""
    return SafeString(
        '<span class="handles">'
        f'<a href="{url}" title="The whole message, and its JSON">~{message.tokens:,} tokens</a> '
        f"{pin_button(message, f'{url}pin/') if context['may_pin'] else badge} "
        f'<a href="?at={at}#m{at}" title="Link to this message">#{at + 1}</a></span>'
    )


def pin_button(message: Message, url: str) -> SafeString:
    pressed, toggled, label = ("true", "false", "Pinned") if message.pinned else ("false", "true", "")
    return SafeString(
        f'<button id="pin-{message.position}" class="button quiet small" form="pins" formaction="{url}" '
        f'hx-post="{url}" hx-swap="outerHTML" name="pinned" value="{toggled}" aria-pressed="{pressed}" '
        f'aria-label="Pin message {message.position + 1}" '
        f'title="The hybrid and recall strategies keep a pinned message in every request">'
        f"{icon('pin')}{label}</button>"
    )


@register.filter
def token_counts(charge: Charge) -> str:
    cached = f" ({charge.cache_read_tokens:,} cached)" if charge.cache_read_tokens else ""
    return f"{charge.prompt_tokens:,} in{cached} · {charge.output_tokens:,} out"


@register.filter
def cost_link(charge: Charge) -> SafeString:
    cost = "Unpriced" if charge.cost_nanos is None else usd(charge.cost_nanos)
    return SafeString(
        f'<a class="cost" href="{charge.get_absolute_url()}" title="How it was priced">{cost}</a>'
    )
