from celery import shared_task

from costs.alerts import delivery, scheduled
from costs.repricing import preview, reprice

__all__ = ["check_silence", "deliver_alerts", "preview", "queue_daily_digest", "reprice"]


@shared_task
def deliver_alerts() -> None:
    delivery.deliver()


@shared_task
def check_silence() -> None:
    scheduled.check_silence()


@shared_task
def queue_daily_digest() -> None:
    scheduled.queue_daily_digest()
