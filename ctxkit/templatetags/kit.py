"""Tags and filters that every template has."""

from datetime import datetime
from functools import cache
from typing import Any

from django import template
from django.templatetags.static import static
from django.utils import timezone
from django.utils.html import format_html, json_script
from django.utils.safestring import SafeString
from django.utils.text import Truncator

from ctxkit import money, prose
from ctxkit.charts import Figure

register = template.Library()

UNKNOWN = "—"


@register.filter
def usd(nanos: int | None) -> str:
    return UNKNOWN if nanos is None else money.display(nanos)


@register.filter
def number(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


@register.filter
def percent(share: float | None) -> str:
    """A share from 0 to 1. Nearly all is never rounded up to 100%."""
    if share is None:
        return UNKNOWN
    return ">99%" if 0.995 <= share < 1 else f"{share:,.0%}"


@register.filter
def latency(milliseconds: int | None) -> str:
    if not milliseconds:
        return UNKNOWN
    return f"{milliseconds} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.1f} s"


@register.filter
def moment(value: datetime | None) -> str:
    if value is None:
        return UNKNOWN
    local = value.astimezone(timezone.get_default_timezone())
    is_recent = local.year == datetime.now(local.tzinfo).year
    short = f"%b {local.day}, %H:%M" if is_recent else "%Y-%m-%d"
    return SafeString(local.strftime(f'<time datetime="{local.isoformat()}" title="%c %Z">{short}</time>'))


@register.filter
def truncatechars(value: object, length: int) -> str:
    """Takes the place of Django's, which normalises the whole text, in quadratic time for combining marks."""
    text, most = str(value), 4 * length
    return Truncator(text if len(text) <= most else f"{text[:most]}…").chars(length)


@register.filter
def markdown(text: str) -> SafeString:
    return SafeString(prose.to_html(text))


@register.simple_tag
@cache
def icon(name: str) -> SafeString:
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("icons.svg"), name
    )


@register.simple_tag
def chart(figure: Figure, description: str, size: str = "") -> SafeString:
    """A trace's `customdata` may hold URLs, which a click on a point opens."""
    return format_html(
        '<div class="chart {}" role="img" aria-label="{}" data-plotly="{}">{}</div>',
        size,
        description,
        static("plotly/plotly.min.js"),
        json_script(figure),
    )


@register.inclusion_tag("kit/field.html")
def field(bound_field: Any) -> dict[str, Any]:
    return {"field": bound_field}
