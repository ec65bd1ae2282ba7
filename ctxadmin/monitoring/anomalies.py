"""Raises one alert for each spend spike, fall in cache hits, rise in errors and invoice gap."""

from collections.abc import Iterator
from datetime import date

from django.conf import settings
from django.db.models import Max
from django.utils import timezone

from costs.alerts.raising import raise_alerts
from costs.models import Alert
from ctxadmin.monitoring import explaining, invoice, readings
from ctxadmin.monitoring.explaining import Explanation
from ctxadmin.monitoring.rules import Anomaly, CacheFall, ErrorRise, SpendSpike, Traffic
from ctxkit import money

Kind = Alert.Kind

RULES = {
    Kind.SPIKE: (SpendSpike, explaining.spike),
    Kind.CACHE: (CacheFall, explaining.cache_fall),
    Kind.ERRORS: (ErrorRise, explaining.error_rise),
}


def check() -> None:
    """Workers may run it together: a unique constraint keeps one alert of a kind for an app and a day."""
    if not settings.ANOMALY_ALERTS:
        return
    least_cost = money.to_nanos(settings.ANOMALY_LEAST_USD)
    _check_apps(least_cost)
    earlier = Alert.objects.filter(kind=Kind.INVOICE).values_list("anomaly__figures__from", "starts_on")
    if found := invoice.find([(date.fromisoformat(first), last) for first, last in earlier], least_cost):
        _raise(Kind.INVOICE, "", *found)


def _check_apps(least_cost: int) -> None:
    now = timezone.now()
    apps = readings.by_app(now)
    latest = Alert.objects.filter(kind__in=RULES).values_list("kind", "app").annotate(Max("starts_on"))
    alerted_on = {(kind, app): day for kind, app, day in latest}
    for app, traffic in apps.items():
        for kind, (rule, explain) in RULES.items():
            if anomaly := rule(traffic, least_cost).find(alerted_on.get((kind, app))):
                _raise(kind, app, anomaly.day, explain(app, anomaly, traffic))
    for app, anomaly in _spikes_of_new_apps(apps, timezone.localdate(now), least_cost):
        if (Kind.SPIKE, app) not in alerted_on:
            _raise(Kind.SPIKE, app, anomaly.day, explaining.spike(app, anomaly, apps[app]))


def _spikes_of_new_apps(
    apps: dict[str, Traffic], today: date, least_cost: int
) -> Iterator[tuple[str, Anomaly]]:
    """An app with no usual day of its own has a spike if it is behind one of the whole installation."""
    whole = SpendSpike(readings.together(apps.values(), today), least_cost).find(None)
    for app, traffic in apps.items():
        if (
            whole
            and not traffic.is_known(whole.day)
            and (own := traffic.on(whole.day)).cost > whole.value / 2
        ):
            yield app, Anomaly(whole.day, own, own.cost, usual=0)


def _raise(kind: str, app: str, day: date, explanation: Explanation) -> None:
    raise_alerts([Alert(kind=kind, app=app, starts_on=day, anomaly=explanation._asdict())])
