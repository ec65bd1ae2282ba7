from celery import shared_task
from django.conf import settings

from costs import totals
from costs.alerts import delivery, posting, scheduled, thresholds
from costs.enforcement import refusals, reservations
from costs.invoice import cost_report
from costs.repricing import preview, reprice

__all__ = [
    "check_silence",
    "deliver_alerts",
    "post_alerts",
    "preview",
    "queue_daily_digest",
    "read_invoice",
    "reprice",
    "settle_totals",
]


@shared_task
def deliver_alerts() -> None:
    delivery.deliver()


@shared_task
def post_alerts() -> None:
    posting.post_due()


@shared_task
def check_silence() -> None:
    scheduled.check_silence()


@shared_task
def queue_daily_digest() -> None:
    scheduled.queue_daily_digest()


@shared_task
def read_invoice() -> None:
    if settings.ANTHROPIC_ADMIN_KEY:
        cost_report.refresh.enqueue(cost_report.SUBJECT)


@shared_task
def settle_totals() -> None:
    """What writers leave for later, so that they need not wait for each other."""
    thresholds.check_pending()
    totals.merge_shards()
    reservations.delete_old()
    refusals.delete_old()
