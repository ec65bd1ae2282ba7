"""Tags and filters of the cost pages."""

import json
from dataclasses import replace
from decimal import Decimal
from urllib.parse import parse_qsl
from uuid import UUID

from django import template
from django.template import RequestContext
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from costs.alerts import content
from costs.budgets import LimitUse
from costs.models import DailyTotal, FailedCall
from costs.reports import charts
from costs.reports.heatmap import Cell
from costs.reports.selection import Selection
from costs.reports.users import NEAR_PERCENT
from ctxkit import money
from ctxkit.templatetags.kit import UNKNOWN

register = template.Library()

register.filter("subject", content.subject)
register.simple_tag(charts.name_of)


@register.filter
def exact_usd(amount: int | Decimal | None) -> str:
    """Every digit, of nano-dollars or of a rate in dollars."""
    if amount is None:
        return UNKNOWN
    dollars = (money.to_dollars(amount) if isinstance(amount, int) else amount).normalize()
    return f"${dollars:,f}" if dollars != round(dollars, 2) else f"${dollars:,.2f}"


@register.filter
def signed_usd(nanos: int) -> str:
    return f"{'+' if nanos > 0 else ''}{money.display(nanos)}"


@register.filter
def fine_percent(share: float | None) -> str:
    """A rare event is never rounded down to 0%."""
    if share is None:
        return UNKNOWN
    return f"{share:.{max(1, -Decimal(100 * share).adjusted())}%}" if share else "0%"


@register.filter
def days(selection: Selection) -> str:
    first, last = (f"{day:%b} {day.day}" for day in (selection.first, selection.last))
    if selection.first.year != selection.last.year:
        first += f", {selection.first.year}"
    return f"{'' if first == last else f'{first} to '}{last}, {selection.last.year}"


@register.filter
def narrowing(selection: Selection) -> str:
    """Such as ", for app shop and tag tenant:acme". Empty without filters."""
    filters = [(name, value) for name, value in parse_qsl(selection.query) if name not in ("from", "to")]
    return f", for {' and '.join(map(' '.join, filters))}" if filters else ""


@register.filter
def share_of(part: int | None, whole: int) -> float | None:
    return part / whole if whole and part is not None else None


@register.filter
def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)


@register.simple_tag(takes_context=True)
def tab(context: RequestContext, label: str, url_name: str, permission: str) -> str:
    """Nothing for someone who may not open the page."""
    if not context.request.user.has_perm(permission):
        return ""
    url = reverse(url_name)
    current = SafeString(' aria-current="page"' if context.request.path == url else "")
    return format_html('<a href="{}"{}>{}</a>', url, current, label)


@register.simple_tag
def has_any_call() -> bool:
    return DailyTotal.objects.exists() or FailedCall.objects.exists()


@register.simple_tag
def narrowed(selection: Selection, column: str, value: str) -> str:
    return replace(selection, **{column: value}).url  # type: ignore[arg-type]


@register.simple_tag
def gauge(limit_use: LimitUse) -> str:
    """A bar, and the share of the limit in figures. Nearly there is never rounded up to 100%."""
    if limit_use.share is None:
        return ""
    percent = int(100 * limit_use.share)
    tone = "bad" if limit_use.is_reached else "warn" if percent >= NEAR_PERCENT else ""
    return format_html(
        '<span class="gauge"><progress class="{0}" value="{1}" max="100" aria-hidden="true"></progress>'
        '<span class="{0}">{2}%</span></span>',
        tone,
        min(percent, 100),
        f"{percent:,}",
    )


@register.simple_tag
def conversation_link(pk: UUID | None, titles: dict[UUID, str] | None, charge_id: int | None = None) -> str:
    """With a charge, the link opens the transcript at that call."""
    if pk is None:
        return format_html('<span class="muted">{}</span>', "No conversation")
    if titles is None or pk not in titles:
        return format_html(
            '<span class="muted">{}{}</span>', str(pk)[:8], "" if titles is None else " (deleted)"
        )
    url = reverse("conversations:detail", args=[pk], query={"charge": charge_id} if charge_id else None)
    return format_html('<a href="{}">{}</a>', url, titles[pk])


@register.simple_tag
def heat_cells(cells: list[Cell | None]) -> SafeString:
    """A template loop over hundreds of cells would take longer than their query."""
    return format_html_join(
        "", '<td class="heat">{}</td>', [(_link(cell) if cell else "",) for cell in cells]
    )


def _link(cell: Cell) -> SafeString:
    return format_html(
        '<a class="{shade}" href="{url}" title="{description}"><span>{amount}</span></a>', **cell._asdict()
    )
