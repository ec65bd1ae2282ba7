"""Latency and error rates, from their daily totals. Only the selection's days, app and model count."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlencode

from django.db.models import QuerySet, Sum
from django.urls import reverse

from costs.models import DailyTotal, Measure, PerformanceTotal, Purpose
from costs.models.performance import NO_STATUS
from costs.reports import spellings
from costs.reports.selection import NO_APP, Selection
from ctxkit import locks

Column = Literal["day", "app", "model"]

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


@dataclass
class Histogram:
    calls: Counter[int] = field(default_factory=Counter)
    milliseconds: Counter[int] = field(default_factory=Counter)

    @property
    def count(self) -> int:
        return self.calls.total()

    @property
    def median(self) -> int | None:
        return self.percentile(50)

    @property
    def p95(self) -> int | None:
        return self.percentile(95)

    def percentile(self, percent: int) -> int | None:
        """The mean of the bucket that holds the call of that rank, which is within 10% of its time."""
        remaining = math.ceil(self.count * percent / 100)
        for bucket, calls in sorted((+self.calls).items()):
            if (remaining := remaining - calls) <= 0:
                return round(self.milliseconds[bucket] / calls)
        return None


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

    def add(self, measure: int, bucket: int, calls: int, milliseconds: int) -> None:
        if measure in (Measure.FAILED, Measure.FAILED_CHARGED):
            self.statuses[bucket] += calls
            self.calls += calls if measure == Measure.FAILED else 0
        else:
            histogram = self.latency if measure == Measure.LATENCY else self.first_token
            histogram.calls[bucket] += calls
            histogram.milliseconds[bucket] += milliseconds


def added(parts: Iterable[Performance]) -> Performance:
    total = Performance()
    for part in parts:
        total.calls += part.calls
        total.statuses.update(part.statuses)
        for whole, own in ((total.latency, part.latency), (total.first_token, part.first_token)):
            whole.calls.update(own.calls)
            whole.milliseconds.update(own.milliseconds)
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
    with locks.snapshot():
        totals = _within(PerformanceTotal.objects.all(), selection, samples)
        charged = _within(DailyTotal.objects.filter(purpose=Purpose.CHAT), selection, samples)
        models = {*spellings.in_use()} if selection.model or "model" in columns else set()
        if models:
            models.update(totals.filter(measure=Measure.FAILED).values_list("model", flat=True).distinct())
        if selection.model is not None:
            chosen = spellings.covered_by(selection.model, models)
            totals, charged = totals.filter(model__in=chosen), charged.filter(model__in=chosen)
        counts = list(charged.values_list("purpose", *columns).annotate(Sum("calls")))
        buckets = totals.filter(measure__in=measures).values_list(*columns, "measure", "bucket")
        rows = list(buckets.annotate(Sum("calls"), Sum("milliseconds")))
    shown, found = spellings.shown_names(models), defaultdict[tuple[Any, ...], Performance](Performance)

    def of(key: tuple[Any, ...]) -> Performance:
        if "model" in columns:
            at = columns.index("model")
            key = (*key[:at], shown.get(key[at], key[at]), *key[at + 1 :])
        return found[key]

    for row in counts:
        of(row[1:-1]).calls += row[-1]
    for row in rows:
        of(row[:-4]).add(*row[-4:])
    return {key: found[key] for key in sorted(found) if found[key].calls}


def errors_by_day(selection: Selection, *, samples: bool = True) -> dict[tuple[Any, ...], Performance]:
    """Calls and failures for each app and day, under the key (app, day). It reads no times."""
    return grouped(
        selection, "app", "day", measures=(Measure.FAILED, Measure.FAILED_CHARGED), samples=samples
    )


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
