"""Metrics for Prometheus. They are read from the database, so every web process gives the same ones.

All are gauges. A sum falls when calls are repriced or an import is undone, and Prometheus would take a
counter that falls for a restart, and count all of it again. No label names a user. Sample data is left out.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from django.db.models import Count, Min, QuerySet, Sum
from django.utils import timezone
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from costs import budgets
from costs.models import Alert, DailyTotal, Delivery, Measure, PerformanceTotal
from costs.pricing import names
from costs.reports import performance, shared_budgets
from costs.reports.selection import Selection
from ctxadmin.models import GatewaySpool
from ctxadmin.operations import status
from ctxkit import jobs, money
from ctxkit.models import Job

TOKEN_KINDS = ["input", "output", "cache_read", "cache_write"]
BY_MODEL = ["app", "model"]


class Installation(Collector):
    def collect(self) -> Iterator[Metric]:
        yield from _spend()
        yield _budgets()
        yield from _performance()
        yield from _alerts()
        yield from _services()


def exposition() -> bytes:
    return generate_latest(Installation())


def _spend() -> Iterator[Metric]:
    real = DailyTotal.objects.filter(is_sample=False)
    columns = ["cost_nanos", "calls", "unpriced_calls", *(f"{kind}_tokens" for kind in TOKEN_KINDS)]
    rows = list(real.values(*BY_MODEL).annotate(**{f"sum_{name}": Sum(name) for name in columns}))

    def each(column: str, *labels: str) -> list[tuple[Any, ...]]:
        return _by_plain_name((row["app"], row["model"], *labels, row[f"sum_{column}"]) for row in rows)

    yield _gauge("spend_usd", "What all priced calls have cost.", BY_MODEL, _in_dollars(each("cost_nanos")))
    yield _gauge("calls", "All charged calls.", BY_MODEL, each("calls"))
    yield _gauge("unpriced_calls", "Those whose cost is unknown.", BY_MODEL, each("unpriced_calls"))
    tokens = [row for kind in TOKEN_KINDS for row in each(f"{kind}_tokens", kind)]
    yield _gauge("tokens", "All tokens billed.", [*BY_MODEL, "kind"], tokens)
    today = real.filter(day=timezone.localdate()).values_list("app").annotate(Sum("cost_nanos"))
    spent = dict.fromkeys((row["app"] for row in rows), 0) | dict(today)
    yield _gauge(
        "spend_today_usd", "What today's priced calls have cost.", ["app"], _in_dollars(spent.items())
    )


def _budgets() -> Metric:
    """Those of the installation and of apps. A tag's value can be personal."""
    apps = [row.status for row in shared_budgets.listed() if row.status.spender.app]
    rows = [
        (each.budget.scope, each.spender.app, period, use.share)
        for each in [budgets.installation_status(), *apps]
        for period, use in [("day", each.today), ("month", each.month)]
        if each.budget and not each.budget.is_sample and use.share is not None
    ]
    return _gauge("budget_used_ratio", "Spend as a share of the limit.", ["scope", "app", "period"], rows)


def _performance() -> Iterator[Metric]:
    failed = PerformanceTotal.objects.filter(
        is_sample=False, measure__in=[Measure.FAILED, Measure.FAILED_CHARGED]
    )
    rows = _by_plain_name(failed.values_list(*BY_MODEL, "bucket").annotate(Sum("calls")))
    yield _gauge("failed_calls", "All failed calls, by HTTP status. 0 is none.", [*BY_MODEL, "status"], rows)
    today = performance.grouped(Selection.last_days(1), "app", samples=False)
    for name, what in [("latency", "a whole reply"), ("first_token", "the first token")]:
        times = [
            (app, percentile, milliseconds / 1000)
            for (app,), figures in today.items()
            for percentile in (50, 95)
            if (milliseconds := getattr(figures, name).percentile(percentile)) is not None
        ]
        yield _gauge(f"{name}_today_seconds", f"Today's time to {what}.", ["app", "percentile"], times)


def _alerts() -> Iterator[Metric]:
    unseen = _counts(Alert.objects.open().filter(is_sample=False), "kind")
    kinds = [kind for kind in Alert.Kind.values if Alert(kind=kind).needs_attention]
    yield _gauge("open_alerts", "Not yet acknowledged.", ["kind"], [(kind, unseen[kind,]) for kind in kinds])
    states = [Delivery.State.PENDING, Delivery.State.FAILED]
    found = _counts(Delivery.objects.filter(state__in=states), "channel", "state")
    rows = [
        (channel, state, found[channel, state]) for channel in Delivery.Channel.values for state in states
    ]
    yield _gauge("alert_deliveries", "Those that wait, or were refused.", ["channel", "state"], rows)


def _services() -> Iterator[Metric]:
    alive = [(name, each.alive) for name, each in zip(status.SERVICES, status.services(), strict=True)]
    yield _gauge("services_alive", "Workers of each queue, and the schedule.", ["service"], alive)
    queues, states = [jobs.QUICK, jobs.SLOW], [*Job.ACTIVE, Job.State.FAILED]
    found = _counts(Job.objects.filter(state__in=states), "queue", "state")
    rows = [(queue, state, found[queue, state]) for queue in queues for state in states]
    yield _gauge("jobs", "Background jobs.", ["queue", "state"], rows)
    now = timezone.now()
    oldest = {queue: jobs.due(queue).aggregate(at=Min("due_at"))["at"] or now for queue in queues}
    waits = [(queue, max(0, (now - at).total_seconds())) for queue, at in oldest.items()]
    yield _gauge("job_wait_seconds", "How long the oldest due job has waited.", ["queue"], waits)
    spooled = [(spool.name, spool.waiting) for spool in GatewaySpool.objects.all() if spool.is_alive]
    yield _gauge("gateway_spooled_calls", "Relayed calls that wait to be recorded.", ["spool"], spooled)


def _gauge(name: str, description: str, labels: list[str], rows: Iterable[Sequence[Any]]) -> Metric:
    """Each row is the labels' values, followed by the number."""
    gauge = GaugeMetricFamily(f"ctxadmin_{name}", description, labels=labels)
    for *values, number in rows:
        gauge.add_metric(list(map(str, values)), float(number))
    return gauge


def _by_plain_name(rows: Iterable[Sequence[Any]]) -> list[tuple[Any, ...]]:
    """A model's ids are one series, whose name stays the same when a new id turns up."""
    sums = Counter[tuple[Any, ...]]()
    for app, model, *labels, number in rows:
        sums[app, names.parse(model).plain, *labels] += number
    return [(*labels, number) for labels, number in sums.items()]


def _in_dollars(rows: Iterable[Sequence[Any]]) -> list[tuple[Any, ...]]:
    return [(*labels, money.to_dollars(nanos)) for *labels, nanos in rows]


def _counts(rows: QuerySet[Any], *columns: str) -> Counter[tuple[str, ...]]:
    return Counter({tuple(key): count for *key, count in rows.values_list(*columns).annotate(Count("pk"))})
