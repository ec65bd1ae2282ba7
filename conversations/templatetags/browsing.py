"""Tags and filters of the conversation list and the transcript."""

from django import template

from ctxkit.templatetags.kit import UNKNOWN

register = template.Library()


@register.filter
def latency(milliseconds: int | None) -> str:
    if not milliseconds:
        return UNKNOWN
    return f"{milliseconds} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.1f} s"
