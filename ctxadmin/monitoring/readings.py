"""Reads each app's traffic for the rules. Sample data, and apps that budgets leave out, are not watched."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from functools import cache, partial

from django.db.models import Count, F, Q, Sum
from django.utils import timezone

from costs.budgets import installation_spend, toward_installation
from costs.models import Charge, FailedCall, Purpose
from costs.reports import performance
from costs.reports.selection import Selection
from ctxadmin.monitoring.rules import HISTORY, Reading, Traffic

HOUR = timedelta(hours=1)

_SUMS = {
    "cost": Sum("cost_nanos", default=0),
    "prompt_tokens": Sum(F("input_tokens") + F("cache_read_tokens") + F("cache_write_tokens")),
    "read_tokens": Sum("cache_read_tokens"),
    "uncached_cost": Sum(
        F("input_nanos") + F("cache_read_nanos") + F("cache_write_nanos") + F("saved_nanos")
    ),
    "saved": Sum("saved_nanos"),
}


def by_app(now: datetime) -> dict[str, Traffic]:
    today = timezone.localdate(now)
    history = Selection(today - HISTORY, today)
    days: defaultdict[str, dict[date, Reading]] = defaultdict(dict)
    totals = installation_spend().filter(day__range=(history.first, today)).values_list("app", "day")
    for app, day, *sums in totals.annotate(Sum("calls"), **_SUMS):
        days[app][day] = Reading(*map(int, sums))
    for (app, day), figures in performance.errors_by_day(history, samples=False).items():
        if app in days:
            days[app][day] = (
                days[app].get(day, Reading())._replace(attempts=figures.calls, errors=figures.errors)
            )

    @cache
    def hour_of_all(days_ago: int) -> dict[str, Reading]:
        return _hour_until(timezone.localtime(now) - timedelta(days=days_ago))

    def hour(app: str, days_ago: int) -> Reading:
        return hour_of_all(days_ago).get(app, Reading())

    return {app: Traffic(own, today, partial(hour, app)) for app, own in days.items()}


def together(apps: Iterable[Traffic], today: date) -> Traffic:
    """The spend of all of them."""
    costs: defaultdict[date, int] = defaultdict(int)
    for traffic in apps:
        for day, reading in traffic.days.items():
            costs[day] += reading.cost
    return Traffic(
        {day: Reading(cost=cost) for day, cost in costs.items()}, today, lambda days_ago: Reading()
    )


def _hour_until(end: datetime) -> dict[str, Reading]:
    """No total is this fine, so it reads the hour's calls."""
    days = {timezone.localdate(end - HOUR), timezone.localdate(end)}
    within = Q(day__in=days, created_at__gt=end - HOUR, created_at__lte=end) & toward_installation()
    chat = Q(purpose=Purpose.CHAT)
    counts = {"attempts": Count("pk", filter=chat), "errors": Count("error_status", filter=chat)}
    charged = Charge.objects.filter(within).values_list("app").annotate(Count("pk"))
    found = {app: Reading(*map(int, sums)) for app, *sums in charged.annotate(**_SUMS, **counts)}
    for app, failed in FailedCall.objects.filter(within).values_list("app").annotate(Count("pk")):
        old = found.get(app, Reading())
        found[app] = old._replace(attempts=old.attempts + failed, errors=old.errors + failed)
    return found
