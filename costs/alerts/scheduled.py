"""Alerts that the clock raises: a silent bot, and the daily digest. Neither looks at sample data."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Max, Sum
from django.utils import timezone

from costs.alerts.thresholds import LATE_ARRIVAL, wake_postman
from costs.budgets import installation_spend
from costs.models import Alert, Charge, DailyTotal, Purpose

# An older silence is imported history, or a bot that was retired before the alert was switched on.
NEWS_FOR = timedelta(days=1)


def check_silence() -> None:
    """One alert for each app whose calls have stopped, and no other until they have started again."""
    if not settings.SILENCE_MINUTES:
        return
    cutoff = timezone.now() - timedelta(minutes=settings.SILENCE_MINUTES)
    oldest = cutoff - NEWS_FOR
    lately = installation_spend().filter(purpose=Purpose.CHAT, day__gte=timezone.localdate(oldest))
    for app, day in lately.values_list("app").annotate(Max("day")):
        calls = Charge.objects.filter(day=day, app=app, purpose=Purpose.CHAT, is_sample=False)
        last_call_at = calls.order_by("-created_at").values_list("created_at", flat=True).first()
        if last_call_at and oldest < last_call_at <= cutoff:
            told = Alert.objects.filter(kind=Alert.Kind.SILENCE, app=app, created_at__gte=last_call_at)
            if not told.exists():
                _raise(Alert(kind=Alert.Kind.SILENCE, app=app, last_call_at=last_call_at, starts_on=day))


def queue_daily_digest() -> None:
    """Yesterday's, once its last calls have had time to arrive. A day without calls has none."""
    if not settings.DAILY_DIGEST:
        return
    day = timezone.localdate(timezone.now() - LATE_ARRIVAL) - timedelta(days=1)
    spent = DailyTotal.objects.filter(day=day, is_sample=False).aggregate(cost=Sum("cost_nanos"))["cost"]
    if spent is not None:
        _raise(Alert(kind=Alert.Kind.DAILY, starts_on=day, spent_nanos=spent))


def _raise(alert: Alert) -> None:
    Alert.objects.bulk_create([alert], ignore_conflicts=True)
    wake_postman()
