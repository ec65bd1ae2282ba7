"""Spend by day, as stacked bars."""

from collections import Counter, defaultdict
from datetime import date, timedelta
from typing import Any

from django.db.models import Sum

from costs.models import Purpose
from costs.reports import groups, releases, spellings, spend
from costs.reports.selection import NO_APP, Selection
from ctxkit import charts, money, tags

SPLITS = {"model": "Model", "app": "App", "agent": "Agent", "purpose": "Purpose", "kind": "Token kind"}
MAX_NAME = 40
NO_TAG = "(no such tag)"

Series = list[tuple[str, Counter[date]]]


def daily(selection: Selection, split: str = "model", limit_nanos: int | None = None) -> charts.Figure:
    """A click on a bar opens its day. A daily limit is drawn as a line."""
    series = _by_kind(selection) if split == "kind" else _by_column(selection, split)
    return bars(selection, series, limit_nanos)


def daily_groups(selection: Selection, group_by: str, ranked: list[groups.Group]) -> charts.Figure:
    """The first of these groups, and all other spend as one, however many groups there are."""
    rows, column = groups.rows_of(selection, group_by)
    is_tag = group_by not in groups.COLUMNS
    keys = [group.key for group in ranked if group.key or not is_tag][: charts.SERIES_COLOURS - 1]
    costs = {key: Counter[date]() for key in keys}
    days = rows.filter(**{f"{column}__in": keys}).values_list(column, "day").annotate(Sum("cost_nanos"))
    for key, day, cost in days:
        costs[key][day] = cost
    whole = Counter({day.key: day.cost_nanos for day in spend.by_day(selection)})
    series = [(name_of(group_by, key), costs[key]) for key in keys]
    series.append(
        ("Others, or no such tag" if is_tag else "Others", whole - sum(costs.values(), Counter[date]()))
    )
    return bars(selection, [(name, days) for name, days in series if days.total()])


def name_of(column: str, key: str) -> str:
    if column == "purpose":
        return Purpose(key).label
    return key or (NO_TAG if tags.key_of_group(column) else NO_APP)


def day_axis(selection: Selection) -> dict[str, Any]:
    return {
        "type": "date",
        "tickformat": "%b %-d",
        "range": [f"{selection.first - timedelta(days=1)} 12:00", f"{selection.last} 12:00"],
        **({"dtick": 86_400_000} if (selection.last - selection.first).days < 7 else {}),
    }


def bars(selection: Selection, series: Series, limit_nanos: int | None = None) -> charts.Figure:
    days = selection.days
    urls = [selection.between(day, day).url for day in days]
    traces = [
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
    figure = charts.figure(
        *traces,
        barmode="stack",
        hovermode="x unified",
        showlegend=True,
        xaxis=day_axis(selection),
        yaxis={"tickprefix": "$", "tickformat": _dollar_format(series)},
        shapes=[_limit_line(limit_nanos)] if limit_nanos else [],
    )
    return charts.marked(figure, releases.marks(selection))


def _by_column(selection: Selection, column: str) -> Series:
    costs: defaultdict[str, Counter[date]] = defaultdict(Counter)
    rows, grouped_by = spellings.groupable(selection.totals(), column)
    for key, day, cost in rows.values_list(grouped_by, "day").annotate(Sum("cost_nanos")):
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
