"""Plotly figures, as plain dicts: building `graph_objects` would take longer than the page's queries.

A colour is the name of a CSS variable, such as "--series-1". static/js/charts.js looks it up, and adds the
layout that all charts share.
"""

from collections.abc import Iterable
from datetime import date, datetime, timedelta
from html import escape
from typing import Any, NamedTuple

from django.utils import timezone

Figure = dict[str, Any]

SERIES_COLOURS = 7


class Mark(NamedTuple):
    """An event, such as a release."""

    at: datetime
    label: str
    description: str


def figure(*traces: dict[str, Any], **layout: Any) -> Figure:
    return {"data": traces, "layout": layout}


def series_colour(index: int) -> str:
    return f"--series-{index % SERIES_COLOURS + 1}"


def label(text: str) -> str:
    """Users' text for a name or a hover label, where Plotly would otherwise read tags and %{templates}."""
    return escape(text, quote=False).replace("%", "&#37;")


def marked(chart: Figure, marks: Iterable[Mark]) -> Figure:
    """A chart of days with a labelled line on each day that has marks, at the time of its first.

    A day is drawn around its midnight, so a time stands 12 hours early on the axis.
    """
    days: dict[date, list[Mark]] = {}
    for mark in sorted(marks):
        days.setdefault(timezone.localdate(mark.at), []).append(mark)
    shapes, annotations = list(chart["layout"].get("shapes", [])), []
    for own in days.values():
        x = f"{timezone.localtime(own[0].at) - timedelta(hours=12):%Y-%m-%d %H:%M}"
        line = {"color": "--muted", "dash": "dot", "width": 1}
        shapes.append({"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1, "line": line})
        lines = (f"{timezone.localtime(mark.at):%H:%M} {label(mark.description)}" for mark in own[:10])
        annotations.append(
            {
                "x": x,
                "y": 1,
                "yref": "paper",
                "xanchor": "right",
                "yanchor": "top",
                "showarrow": False,
                "bgcolor": "--surface",
                "text": label(own[0].label) + (f" +{len(own) - 1}" if own[1:] else ""),
                "hovertext": "<br>".join(lines),
            }
        )
    return figure(*chart["data"], **chart["layout"] | {"shapes": shapes, "annotations": annotations})
