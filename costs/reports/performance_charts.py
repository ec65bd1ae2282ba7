"""Latency and error rates by day, as lines."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

from costs.reports import performance
from costs.reports.charts import MAX_NAME, day_axis, name_of
from costs.reports.performance import Performance
from costs.reports.selection import Selection
from ctxkit import charts
from ctxkit.templatetags.kit import latency


class Metric(NamedTuple):
    title: str
    value: Callable[[Performance], float | None]
    text: Callable[[Performance], str]
    axis: dict[str, Any]


def _time(title: str, milliseconds: Callable[[Performance], int | None]) -> Metric:
    def seconds(figures: Performance) -> float | None:
        return each / 1000 if (each := milliseconds(figures)) else None

    return Metric(title, seconds, lambda figures: latency(milliseconds(figures)), {"ticksuffix": " s"})


METRICS = [
    _time("Median latency", lambda figures: figures.latency.median),
    _time("95th percentile", lambda figures: figures.latency.p95),
    _time("First token, median", lambda figures: figures.first_token.median),
    Metric(
        "Error rate",
        lambda figures: figures.error_rate,
        lambda figures: f"{figures.errors:,} of {figures.calls:,}",
        {"tickformat": ".2~%"},
    ),
]


def lines(
    selection: Selection, column: str, series: Mapping[str, Mapping[date, Performance]], metric: Metric
) -> charts.Figure | None:
    """A line for each app or model, broken where a day has no figure. None if no day has one."""
    days, traces = selection.days, []
    for index, (key, by_day) in enumerate(series.items()):
        values = [metric.value(by_day[day]) if day in by_day else None for day in days]
        if any(value is not None for value in values):
            own = performance.url(replace(selection, **{column: key}))  # type: ignore[arg-type]
            traces.append(
                {
                    "type": "scatter",
                    "mode": "lines+markers",
                    "name": charts.label(name_of(column, key)[:MAX_NAME]),
                    "x": days,
                    "y": values,
                    "hovertext": [metric.text(by_day[day]) if day in by_day else "" for day in days],
                    "hovertemplate": "%{hovertext}",
                    "customdata": [own] * len(days),
                    "line": {"color": charts.series_colour(index), "width": 1.5},
                    "marker": {"size": 4},
                }
            )
    if not traces:
        return None
    return charts.figure(
        *traces, hovermode="x unified", showlegend=True, xaxis=day_axis(selection), yaxis=metric.axis
    )
