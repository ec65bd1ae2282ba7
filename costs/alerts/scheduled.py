"""Scheduled alerts: a silent bot, and the daily digest. Neither looks at sample data."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Q, Sum
from django.utils import timezone

from costs.alerts.raising import raise_alerts
from costs.alerts.thresholds import LATE_ARRIVAL
from costs.budgets import installation_spend
from costs.models import Alert, Charge, DailyTotal, Purpose

# An older silence is imported history, or a bot that was retired before the alert was switched on.
MAX_SILENCE_AGE = timedelta(days=1)
# A call dated further ahead than this is ignored, or it would hide every silence until then.
CLOCK_DRIFT = timedelta(minutes=10)


def check_silence() -> None:
    """One alert for each app whose calls have stopped, and no other until they have started again."""
    if not settings.SILENCE_MINUTES:
        return
    now = timezone.now()
    cutoff = now - timedelta(minutes=settings.SILENCE_MINUTES)
    oldest, newest = cutoff - MAX_SILENCE_AGE, now + CLOCK_DRIFT
    lately = Q(purpose=Purpose.CHAT, day__range=(timezone.localdate(oldest), timezone.localdate(newest)))
    for app in installation_spend().filter(lately).values_list("app", flat=True).distinct():
        calls = Charge.objects.filter(lately, app=app, is_sample=False, created_at__lte=newest)
        last = calls.order_by("-day", "-created_at").first()
        if last and oldest < last.created_at <= cutoff:
            told = Alert.objects.filter(kind=Alert.Kind.SILENCE, app=app, created_at__gte=last.created_at)
            if not told.exists():
                since = {"last_call_at": last.created_at, "starts_on": last.day}
                raise_alerts([Alert(kind=Alert.Kind.SILENCE, app=app, **since)])


def queue_daily_digest() -> None:
    """Yesterday's, once its last calls have had time to arrive. A day without calls has none."""
    if not settings.DAILY_DIGEST:
        return
    day = timezone.localdate(timezone.now() - LATE_ARRIVAL) - timedelta(days=1)
    spent = DailyTotal.objects.filter(day=day, is_sample=False).aggregate(cost=Sum("cost_nanos"))["cost"]
    if spent is not None:
        raise_alerts([Alert(kind=Alert.Kind.DAILY, starts_on=day, spent_nanos=spent)])
