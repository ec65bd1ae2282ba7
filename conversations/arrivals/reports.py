"""One app's last day, for its page."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db.models import Max, QuerySet
from django.utils import timezone

from conversations.arrivals.kinds import FOR_CALLS, FOR_GATEWAY, FOR_TRACES, Advice
from conversations.arrivals.tally import hour_of
from conversations.formats.otlp.receipts import MAX_NAMES
from conversations.models import Arrival
from conversations.recording import lookalikes
from costs.models import Charge

DAY = 24


@dataclass
class Problem:
    count: int
    advice: Advice
    last_at: datetime
    names: list[str]

    @property
    def what(self) -> str:
        return self.advice.one if self.count == 1 else self.advice.many


@dataclass
class RouteReport:
    route: Arrival.Route
    counts: Counter[str] = field(default_factory=Counter)
    problems: list[Problem] = field(default_factory=list)


def last_day() -> QuerySet[Arrival]:
    """This hour, and the 24 before it."""
    return Arrival.objects.filter(hour__gte=hour_of(timezone.now()) - DAY)


def last_seen(app: str) -> datetime | None:
    found: datetime | None = Arrival.objects.filter(app=app).aggregate(last=Max("last_at"))["last"]
    return found


def of_app(app: str) -> list[RouteReport]:
    """For each route that it has used. What was lost comes before what is incomplete."""
    rows: dict[str, dict[str, list[Arrival]]] = defaultdict(lambda: defaultdict(list))
    for row in last_day().filter(app=app).order_by("-hour"):
        rows[row.route][row.kind].append(row)
    return [_report(route, rows[route]) for route in Arrival.Route if route in rows]


def lookalikes_in(app: str) -> dict[int, int]:
    """The ids of pairs of charges that may be one call's, among the app's newest of the last day."""
    since = timezone.now() - timedelta(hours=DAY)
    charges = Charge.objects.filter(app=app, day__gte=timezone.localdate(since), created_at__gte=since)
    return lookalikes.among(lookalikes.read(charges.order_by("-day", "-created_at"), lookalikes.AT_ONCE))


def _report(route: Arrival.Route, by_kind: dict[str, list[Arrival]]) -> RouteReport:
    report = RouteReport(
        route, Counter({kind: sum(row.count for row in rows) for kind, rows in by_kind.items()})
    )
    advised = {Arrival.Route.CALLS: FOR_CALLS, Arrival.Route.GATEWAY: FOR_GATEWAY}.get(route, FOR_TRACES)
    for kind, advice in advised.items():
        if report.counts[kind] > 0:
            rows = [row for row in by_kind[kind] if row.count > 0]
            names = list(dict.fromkeys(name for row in rows for name in row.names.split()))
            report.problems.append(
                Problem(report.counts[kind], advice, rows[0].last_at, sorted(names[:MAX_NAMES]))
            )
    return report
