"""The chart of cost against facts kept."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from conversations.context import STRATEGIES
from conversations.lab.candidates import FULL
from conversations.lab.report import Report, Row
from conversations.models import LabCandidate
from ctxkit import charts, money
from ctxkit.templatetags.kit import percent, usd

_SYMBOLS = [
    "square",
    "triangle-down",
    "triangle-up",
    "diamond",
    "pentagon",
    "circle",
    "hexagram",
    "star",
    "x",
    "cross",
]


def trade_offs(report: Report, advised: Row | None) -> charts.Figure | None:
    if not report.traffic.needed or not report.priced:
        return None
    strategies = [_strategy(report, name, index) for index, name in enumerate(_methods())]
    traces = [*_sweeps(report), _best(report), *strategies, _recorded(report)]
    return charts.figure(
        *(trace for trace in traces if trace["x"]),
        xaxis=_cost_axis(report),
        yaxis=_facts_axis(report),
        hovermode="closest",
        annotations=[_callout(advised)] if advised else [],
    )


def _methods() -> list[str]:
    return [*STRATEGIES, *LabCandidate.ServerEdit.values]


def _caching(row: Row) -> tuple[bool, str]:
    return row.policy.cache, row.policy.cache_ttl


def _cost_axis(report: Report) -> dict[str, Any]:
    cents = {"tickformat": ",.2f"} if (report.full.cost_nanos or 0) >= money.to_nanos(1) else {}
    return {"title": {"text": "Cost, all in (left is better)"}, "tickprefix": "$", "showgrid": True, **cents}


def _facts_axis(report: Report) -> dict[str, Any]:
    """At least five points high, so that a small difference does not look large. No tick is above 100%."""
    span = max(100 - min(_points(report.priced)["y"]), 5)
    step = next(step for step in (1, 2, 5, 10, 20) if span <= 6 * step)
    return {
        "title": {"text": "Needed facts kept", "standoff": 8},
        "range": [100 - 1.08 * span, 100 + 0.16 * span],
        "tickvals": list(range(0, 101, step)),
        "ticksuffix": "%",
    }


def _points(rows: list[Row]) -> dict[str, Any]:
    return {
        "x": [float(money.to_dollars(row.cost_nanos or 0)) for row in rows],
        "y": [100 * (row.facts_kept or 0) for row in rows],
    }


def _best(report: Report) -> dict[str, Any]:
    return {
        **_points([row for row in report.rows if row.is_best_trade_off]),
        "name": "Best trade-offs",
        "mode": "lines+markers",
        "line": {"color": "--good", "dash": "dot", "width": 1.5, "shape": "hv"},
        "marker": {"color": "--good", "symbol": "circle-open", "size": 22, "line": {"width": 1.5}},
        "hoverinfo": "skip",
    }


def _sweeps(report: Report) -> Iterator[dict[str, Any]]:
    """A faint line through each strategy's sizes, from the smallest to the largest."""
    by_size = sorted(report.priced, key=lambda row: (row.policy.token_budget or 0, row.policy.max_turns or 0))
    cachings = dict.fromkeys(map(_caching, by_size))
    for (index, name), caching in product(enumerate(_methods()), cachings):
        yield {
            **_points([row for row in by_size if (row.candidate.method, _caching(row)) == (name, caching)]),
            "legendgroup": name,
            "showlegend": False,
            "mode": "lines",
            "line": {"color": charts.series_colour(index), "width": 1},
            "opacity": 0.35,
            "hoverinfo": "skip",
        }


def _strategy(report: Report, name: str, index: int) -> dict[str, Any]:
    rows = [row for row in report.priced if row.candidate.method == name]
    symbol = _SYMBOLS[index % len(_SYMBOLS)]
    return {
        **_points(rows),
        "name": name if name in STRATEGIES else f"{LabCandidate.ServerEdit(name).label} ≈",
        "legendgroup": name,
        "mode": "markers",
        "marker": {
            "color": charts.series_colour(index),
            "symbol": [f"{symbol}-open" if row.overflows else symbol for row in rows],
            "size": 15 if name == FULL else 11,  # It shows behind the budgets that never cut anything.
        },
        "hovertext": [_hover(row) for row in rows],
        "hoverinfo": "text",
        "customdata": [row.candidate.get_absolute_url() for row in rows],
    }


def _recorded(report: Report) -> dict[str, Any]:
    """What the bot really did, if every call was recorded: a part of the bill cannot share this axis."""
    traffic = report.traffic
    is_whole = traffic.billed_calls == traffic.calls and traffic.sent_needed == traffic.needed
    return {
        "x": [float(money.to_dollars(traffic.billed_nanos))] if is_whole else [],
        "y": [100 * (traffic.facts_sent or 0)],
        "name": "really sent",
        "mode": "markers",
        "marker": {"color": "--text", "symbol": "x", "size": 11},
        "hovertext": f"Really sent<br>{percent(traffic.facts_sent)} kept, {usd(traffic.billed_nanos)}",
        "hoverinfo": "text",
    }


def _hover(row: Row) -> str:
    overflows = f"<br>Overflows the window on {row.overflows:,} turns" if row.overflows else ""
    figures = charts.label(f"{percent(row.facts_kept)} kept, {usd(row.cost_nanos)}")
    return f"{charts.label(row.candidate.name)}<br>{figures}{overflows}"


def _callout(row: Row) -> dict[str, Any]:
    point = _points([row])
    return {
        "x": point["x"][0],
        "y": point["y"][0],
        "text": charts.label(row.candidate.name),
        "font": {"color": "--text", "weight": 600},
        "arrowcolor": "--muted",
        "arrowhead": 0,
        "arrowwidth": 1,
        "standoff": 12,
        "ax": 0,
        "ay": -32,
    }
