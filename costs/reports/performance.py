"""Latency and error rates, from their daily totals. Only the selection's days, app and model count."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any, Literal, get_args
from urllib.parse import urlencode

import numpy as np
from django.db.models import Aggregate, Min, QuerySet, Sum, TextField
from django.urls import reverse

from costs.models import DailyTotal, Measure, PerformanceTotal, Purpose
from costs.models.performance import NO_STATUS
from costs.reports import spellings
from costs.reports.selection import NO_APP, Selection
from ctxkit import locks

Column = Literal["day", "app", "model"]
Cells = dict[tuple[date, str, str], "Performance"]  # By `COLUMNS`.

COLUMNS = get_args(Column)
FAILURES = (Measure.FAILED, Measure.FAILED_CHARGED)
STATUS_NAMES = {
    NO_STATUS: "No status",
    400: "Invalid request",
    401: "Bad key",
    402: "Payment or budget",
    403: "Not allowed",
    404: "Not found",
    408: "Timed out",
    413: "Too large",
    429: "Rate limited",
    500: "Server error",
    502: "Bad gateway",
    503: "Unavailable",
    504: "Timed out",
    529: "Overloaded",
}


class _Packed(Aggregate):
    """A group's buckets as one text of numbers: bucket, calls, milliseconds, bucket, and so on.

    More calls fill more buckets. With a row for each, a page would slow down as they do.
    """

    template = "%(function)s(bucket || ',' || calls || ',' || %(expressions)s, ',')"
    function = "STRING_AGG"
    output_field = TextField()

    def as_sqlite(self, compiler: Any, connection: Any, **context: Any) -> Any:
        return self.as_sql(compiler, connection, function="GROUP_CONCAT", **context)


@dataclass
class Histogram:
    packed: list[str] = field(default_factory=list)
    """Add to it before anything else is read."""

    @cached_property
    def _buckets(self) -> tuple[Any, Any]:
        """The calls and the milliseconds of each."""
        buckets, calls, milliseconds = (
            np.fromstring(",".join(self.packed), np.int64, sep=",").reshape(-1, 3).T
        )
        return np.bincount(buckets, calls), np.bincount(buckets, milliseconds)

    @property
    def count(self) -> int:
        return int(self._buckets[0].sum()) if self.packed else 0

    @property
    def median(self) -> int | None:
        return self.percentile(50)

    @property
    def p95(self) -> int | None:
        return self.percentile(95)

    def percentile(self, percent: int) -> int | None:
        """The mean of the bucket that holds the call of that rank, which is within 10% of its time."""
        if not (count := self.count):
            return None
        calls, milliseconds = self._buckets
        bucket = calls.cumsum().searchsorted(math.ceil(count * percent / 100))
        return round(float(milliseconds[bucket] / calls[bucket]))


@dataclass
class Performance:
    calls: int = 0
    """The bots' calls, failed ones included."""
    statuses: Counter[int] = field(default_factory=Counter)
    """How many failed with each HTTP status."""
    latency: Histogram = field(default_factory=Histogram)
    first_token: Histogram = field(default_factory=Histogram)

    @property
    def errors(self) -> int:
        return self.statuses.total()

    @property
    def error_rate(self) -> float | None:
        return self.errors / self.calls if self.calls else None

    @property
    def causes(self) -> list[tuple[str, int]]:
        """Such as ("Overloaded (529)", 12), the commonest first."""
        return [(status_name(status), count) for status, count in (+self.statuses).most_common()]

    def add(self, measure: int, packed: str) -> None:
        if measure not in FAILURES:
            (self.latency if measure == Measure.LATENCY else self.first_token).packed.append(packed)
            return
        numbers = list(map(int, packed.split(",")))
        for status, calls in zip(numbers[::3], numbers[1::3], strict=True):
            self.statuses[status] += calls
            self.calls += calls if measure == Measure.FAILED else 0


def added(parts: Iterable[Performance]) -> Performance:
    total = Performance()
    for part in parts:
        total.calls += part.calls
        total.statuses.update(part.statuses)
        total.latency.packed += part.latency.packed
        total.first_token.packed += part.first_token.packed
    return total


def status_name(status: int) -> str:
    name = STATUS_NAMES.get(status, "Error")
    return f"{name} ({status})" if status else name


def grouped(
    selection: Selection,
    *columns: Column,
    measures: tuple[Measure, ...] = tuple(Measure),
    samples: bool = True,
) -> dict[tuple[Any, ...], Performance]:
    """The figures for each combination of the columns' values that has calls."""
    return regrouped(cells(selection, measures, samples), *columns)


def cells(
    selection: Selection, measures: tuple[Measure, ...] = tuple(Measure), samples: bool = True
) -> Cells:
    with locks.snapshot():
        charged = _within(DailyTotal.objects.filter(purpose=Purpose.CHAT), selection, samples)
        counts = list(charged.values_list(*COLUMNS).annotate(Sum("calls")))
        totals = _within(PerformanceTotal.objects.filter(measure__in=measures), selection, samples)
        # In the order of the index, so that nothing is sorted.
        groups = totals.values_list("day", "labels_digest", "measure")
        rows = list(groups.annotate(Min("pk"), packed=_Packed("milliseconds")))
        examples = PerformanceTotal.objects.in_bulk({digest: pk for _, digest, _, pk, _ in rows}.values())
        labels = {each.labels_digest: (each.app, each.model) for each in examples.values()}
        models = {*spellings.in_use(), *(model for _, model in labels.values())}
    chosen = models if selection.model is None else spellings.covered_by(selection.model, models)
    shown, found = spellings.shown_names(models), defaultdict[tuple[date, str, str], Performance](Performance)
    for day, app, model, calls in counts:
        if model in chosen:
            found[day, app, shown[model]].calls += calls
    for day, digest, measure, _, packed in rows:
        app, model = labels[digest]
        if model in chosen:
            found[day, app, shown[model]].add(measure, packed)
    return {key: figures for key, figures in found.items() if figures.calls}


def regrouped(found: Cells, *columns: Column) -> dict[tuple[Any, ...], Performance]:
    places, parts = list(map(COLUMNS.index, columns)), defaultdict(list)
    for key, figures in found.items():
        parts[tuple(key[at] for at in places)].append(figures)
    return {key: added(parts[key]) for key in sorted(parts)}


def errors_by_day(selection: Selection, *, samples: bool = True) -> dict[tuple[Any, ...], Performance]:
    """Calls and failures for each app and day, under the key (app, day). It reads no times."""
    return grouped(selection, "app", "day", measures=FAILURES, samples=samples)


def url(selection: Selection) -> str:
    app = NO_APP if selection.app == "" else selection.app
    filters = {"from": selection.first, "to": selection.last, "app": app, "model": selection.model}
    return (
        f"{reverse('costs:performance')}?{urlencode({name: each for name, each in filters.items() if each})}"
    )


def _within(rows: QuerySet[Any], selection: Selection, samples: bool) -> QuerySet[Any]:
    rows = rows.filter(day__range=(selection.first, selection.last))
    rows = rows if samples else rows.filter(is_sample=False)
    return rows if selection.app is None else rows.filter(app=selection.app)
