"""Formatting for the lab's pages, and their links to the context map."""

import math
from collections.abc import Iterator
from typing import Any

from django import template
from django.urls import reverse
from django.utils.html import format_html

from conversations.context.keywords import Score
from conversations.lab import candidates
from conversations.lab.probes import Cell
from conversations.models import LabResult, Policy, Probe
from ctxkit.templatetags.kit import UNKNOWN

register = template.Library()
register.filter("size", candidates.size_of)


@register.filter
def share(value: float | None) -> str:
    """Rounded down, so that 100% means all and a candidate at 98.0% does keep 98%."""
    if value is None:
        return UNKNOWN
    return f"{value:.0%}" if value in (0, 1) else f"{math.floor(round(value * 1000, 6)) / 10}%"


@register.filter
def kept(value: float | None) -> str:
    return "" if value is None else f"Keeps {share(value)} of needed facts"


@register.filter
def change(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    if not value:
        return "same"
    tone, sign = ("good", "−") if value < 0 else ("bad", "+")
    size = f"{abs(value):.1%}" if abs(value) < 0.01 else f"{abs(value):,.0%}"
    return format_html('<span class="{}">{}{}</span>', tone, sign, size)


@register.filter
def tone(score: Score) -> str:
    return "good" if not score.missing else "warn" if score.found else "bad"


@register.filter
def columns(rows: dict[Probe, list[Cell]]) -> Iterator[dict[str, float]]:
    for cells in zip(*rows.values(), strict=True):
        found = sum(len(cell.held.found) for cell in cells)
        yield {
            "share": found / sum(cell.held.total for cell in cells),
            "tokens": sum(cell.context.tokens for cell in cells) / len(cells),
        }


@register.simple_tag
def miss_url(result: LabResult, miss: dict[str, Any]) -> str:
    where = {"turn": miss["turn"], "upto": miss["needed_at"], "find": miss["text"], "lab": result.pk}
    candidate = result.candidate
    return _map_url(result.replay.conversation_id, candidate.policy, where | {"strategy": candidate.method})


@register.simple_tag
def probe_url(cell: Cell) -> str:
    keyword = (cell.held.missing or cell.held.found)[0]
    where = {"message": cell.probe.question, "find": keyword.split("|")[0], "probe": cell.probe.pk}
    return _map_url(cell.probe.conversation_id, cell.policy, where)


def _map_url(conversation_pk: object, policy: Policy, where: dict[str, Any]) -> str:
    settings = candidates.settings_of(policy)
    sizes = {name: settings[name] for name in ("strategy", "token_budget", "max_turns", "max_messages")}
    query = {name: value for name, value in (sizes | where).items() if value}
    query["cache"] = "on" if policy.cache else "off"
    return reverse("contextmap:index", args=[conversation_pk], query=query)
