"""Latency and errors over time, by app and model."""

from collections import defaultdict
from dataclasses import replace
from datetime import date

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from costs.forms.filters import FilterForm
from costs.reports import performance, performance_charts, releases
from costs.reports.performance import Column, Performance
from costs.reports.selection import Selection
from costs.views.shared import filtered
from ctxkit import charts
from ctxkit.errors import Refused

LISTED = 50
TABLES: list[Column] = ["app", "model"]


@filtered
def index(request: HttpRequest, form: FilterForm) -> HttpResponse:
    selection = form.selection
    if selection != Selection(selection.first, selection.last, app=selection.app, model=selection.model):
        raise Refused("Latency and errors are kept by app and model, and by nothing else.")
    chosen = form.cleaned_data["by"] or ("app" if selection.app is None else "model")
    split: Column = "model" if chosen == "model" else "app"
    cells, series = performance.cells(selection), defaultdict[str, dict[date, Performance]](dict)
    for (key, day), figures in performance.regrouped(cells, split, "day").items():
        series[key][day] = figures
    tables = {
        column: {key: figures for (key,), figures in performance.regrouped(cells, column).items()}
        for column in TABLES
    }
    ranked = {column: sorted(rows, key=lambda key: -rows[key].calls) for column, rows in tables.items()}
    drawn = {key: series[key] for key in ranked[split][: charts.SERIES_COLOURS]}
    marks = releases.marks(selection)
    plots = {
        each.title: performance_charts.lines(selection, split, drawn, each)
        for each in performance_charts.METRICS
    }
    context = {
        "form": form,
        "selection": selection,
        "split": split,
        "total": performance.added(cells.values()),
        "drawn": len(drawn),
        "series": len(series),
        "figures": [(title, figure and charts.marked(figure, marks)) for title, figure in plots.items()],
        "tables": {
            column: [
                (key, tables[column][key], performance.url(replace(selection, **{column: key})))
                for key in keys[:LISTED]
            ]
            for column, keys in ranked.items()
        },
    }
    return render(request, "costs/performance.html", context)
