"""The steps from one period's spend to the next, rounded so that the figures on the page add up too."""

from decimal import Decimal
from itertools import accumulate
from typing import NamedTuple

from costs.change import wording
from costs.change.comparison import SpendChange
from costs.change.effects import Effect, apportioned
from ctxkit import charts, money

MOST_PLACES = 9


class Step(NamedTuple):
    label: str
    nanos: int
    text: str
    effect: Effect | None = None
    """None for a period's total."""


def steps(change: SpendChange) -> list[Step]:
    largest = max(map(abs, change.effects.values())) or change.new.cost_nanos
    places = min(MOST_PLACES, max(2, 1 - money.to_dollars(largest).adjusted())) if largest else 2
    unit = 10 ** (MOST_PLACES - places)
    ends = (Decimal(nanos) / unit for nanos in (-change.old.cost_nanos, change.new.cost_nanos))
    old, new = map(abs, apportioned(ends, round(Decimal(change.difference) / unit)))
    parts = apportioned((Decimal(nanos) / unit for nanos in change.effects.values()), new - old)

    def text(units: int, plus: str = "") -> str:
        sign = "−" if units < 0 else plus if units else ""
        return f"{sign}${money.to_dollars(abs(units) * unit):,.{places}f}"

    return [
        Step("Baseline", old * unit, text(old)),
        *(
            Step(wording.name_of(effect, units).capitalize(), units * unit, text(units, "+"), effect)
            for effect, units in zip(change.effects, parts, strict=True)
        ),
        Step("This period", new * unit, text(new)),
    ]


def figure(change: SpendChange, shown: list[Step]) -> charts.Figure:
    """Bars run across, so that their labels fit a phone. A click on one opens what is behind it."""
    trace = {
        "type": "waterfall",
        "orientation": "h",
        "y": [step.label for step in shown],
        "x": [step.nanos / 1e9 for step in shown],
        "measure": ["relative" if step.effect else "absolute" for step in shown],
        "text": [step.text for step in shown],
        "textposition": "none",
        "hovertemplate": "%{y}: %{text}<extra></extra>",
        "customdata": [
            change.before.url,
            *(f"?{change.query}#{step.effect}" for step in shown[1:-1]),
            change.after.url,
        ],
        "increasing": {"marker": {"color": "--bad"}},
        "decreasing": {"marker": {"color": "--good"}},
        "totals": {"marker": {"color": charts.series_colour(0)}},
        "connector": {"line": {"color": "--border-strong", "width": 1}},
    }
    # Plotly would put the amount of a fall on its left, over the labels.
    levels = list(accumulate(step.nanos for step in shown[:-1]))
    style = {"xanchor": "left", "showarrow": False, "font": {"color": "--text"}}
    amounts = [
        {"x": max(start, end) / 1e9, "y": step.label, "text": step.text, **style}
        for step, start, end in zip(shown, [0, *levels], [*levels, 0], strict=True)
    ]
    return charts.figure(
        trace,
        annotations=amounts,
        xaxis={"tickprefix": "$", "showgrid": True, "rangemode": "tozero"},
        yaxis={"autorange": "reversed", "showgrid": False},
    )
