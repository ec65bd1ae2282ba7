"""Waste and token costs by day."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date

from django.db.models import Sum

from conversations.analysis import findings, token_parts
from conversations.analysis.findings import Finding
from conversations.analysis.outlines import Part
from conversations.models import PartTotal
from costs.reports import charts
from costs.reports.selection import Selection
from ctxkit.charts import SERIES_COLOURS, Figure

_CAUSES = {
    "system_changed": "System prompt changed",
    "tools_changed": "Tools changed",
    "model_changed": "Model changed",
    "settings_changed": "Settings changed",
    "history_changed": "History changed",
    "expired": "Expired",
    "no_marker": "No marker",
    "unknown": "Unknown",
}


def waste_by_day(selection: Selection, found: Sequence[Finding]) -> Figure | None:
    days = defaultdict[str, Counter[date]](Counter)
    for finding in found:
        days[_CAUSES[finding.cause]].update(finding.nanos_by_day)
    return _figure(selection, days)


def parts_by_day(selection: Selection) -> Figure | None:
    days = defaultdict[str, Counter[date]](Counter)
    for part, day, nanos in (
        findings.totals(PartTotal, selection).values_list("part", "day").annotate(Sum("nanos"))
    ):
        days[token_parts.LABELS[Part(part)]][day] = int(nanos)
    return _figure(selection, days)


def _figure(selection: Selection, days: dict[str, Counter[date]]) -> Figure | None:
    series = sorted((each for each in days.items() if each[1].total()), key=lambda each: -each[1].total())
    if len(series) > SERIES_COLOURS:
        rest = sum((costs for _, costs in series[SERIES_COLOURS - 1 :]), Counter[date]())
        series[SERIES_COLOURS - 1 :] = [("Others", rest)]
    if not series or selection.first == selection.last:
        return None
    figure = charts.bars(selection, series)
    urls = [f"?{selection.between(day, day).query}" for day in selection.days]
    for trace in figure["data"]:
        trace["customdata"] = urls
    return figure
