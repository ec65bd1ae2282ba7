"""Plotly figures, as plain dicts: building `graph_objects` would take longer than the page's queries.

A colour is the name of a CSS variable, such as "--series-1". static/js/charts.js looks it up, and adds the
layout that all charts share.
"""

from html import escape
from typing import Any

Figure = dict[str, Any]

SERIES_COLOURS = 7


def figure(*traces: dict[str, Any], **layout: Any) -> Figure:
    return {"data": traces, "layout": layout}


def series_colour(index: int) -> str:
    return f"--series-{index % SERIES_COLOURS + 1}"


def label(text: str) -> str:
    """Users' text for a name or a hover label, where Plotly would otherwise read tags and %{templates}."""
    return escape(text, quote=False).replace("%", "&#37;")
