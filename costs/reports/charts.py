"""Spend by day, as stacked bars."""

from collections import Counter, defaultdict
from datetime import date, timedelta
from typing import Any

from django.db.models import Sum

from costs.models import Purpose
from costs.reports import spend
from costs.reports.selection import NO_APP, Selection
from ctxkit import charts, money

SPLITS = {"model": "Model", "app": "App", "purpose": "Purpose", "kind": "Token kind"}
MAX_NAME = 40

Series = list[tuple[str, Counter[date]]]


def daily(selection: Selection, split: str = "model", limit_nanos: int | None = None) -> charts.Figure:
    """A click on a bar opens its day. A daily limit is drawn as a line."""
    days = selection.days
    urls = [selection.between(day, day).url for day in days]
    series = _by_kind(selection) if split == "kind" else _by_column(selection, split)
    bars = [
        {
            "type": "bar",
            "name": charts.label(name[:MAX_NAME]),
            "x": days,
            "y": [costs[day] / 1e9 if day in costs else None for day in days],
            "hovertext": [money.display(costs[day]) for day in days],
            "hovertemplate": "%{hovertext}",
            "customdata": urls,
            "marker": {"color": charts.series_colour(index)},
        }
        for index, (name, costs) in enumerate(series)
    ]
    return charts.figure(
        *bars,
        barmode="stack",
        hovermode="x unified",
        showlegend=True,
        xaxis={
            "type": "date",
            "tickformat": "%b %-d",
            "range": [f"{selection.first - timedelta(days=1)} 12:00", f"{selection.last} 12:00"],
            **({"dtick": 86_400_000} if len(days) < 8 else {}),
        },
        yaxis={"tickprefix": "$", "tickformat": _dollar_format(series)},
        shapes=[_limit_line(limit_nanos)] if limit_nanos else [],
    )


def name_of(column: str, key: str) -> str:
    return Purpose(key).label if column == "purpose" else key or NO_APP


def _by_column(selection: Selection, column: str) -> Series:
    costs: defaultdict[str, Counter[date]] = defaultdict(Counter)
    for key, day, cost in selection.totals().values_list(column, "day").annotate(Sum("cost_nanos")):
        costs[name_of(column, key)][day] += cost
    ranked = sorted((item for item in costs.items() if item[1].total()), key=lambda item: -item[1].total())
    if len(ranked) <= charts.SERIES_COLOURS:
        return ranked
    named = charts.SERIES_COLOURS - 1
    return [*ranked[:named], ("Others", sum((days for _, days in ranked[named:]), Counter[date]()))]


def _by_kind(selection: Selection) -> Series:
    days = spend.by_day(selection)
    series = [
        (label, Counter({day.key: getattr(day, f"{kind}_nanos") for day in days}))
        for kind, label in spend.KINDS.items()
    ]
    return [(label, costs) for label, costs in series if costs.total()]


def _dollar_format(series: Series) -> str:
    """Cents, unless the ticks would be whole dollars or parts of a cent."""
    tallest = max(sum((costs for _, costs in series), Counter[date]()).values(), default=0)
    return ",.2f" if money.to_nanos("0.1") <= tallest < money.to_nanos(10) else ",~r"


def _limit_line(nanos: int) -> dict[str, Any]:
    return {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": nanos / 1e9,
        "y1": nanos / 1e9,
        "line": {"color": "--bad", "dash": "dash", "width": 1},
        "name": f"Daily limit, {money.display(nanos)}",
        "showlegend": True,
    }
