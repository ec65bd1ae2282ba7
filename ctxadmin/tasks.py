"""The project's work by the clock, and the workers' signs of life."""

from typing import Any

from celery import shared_task
from celery.signals import worker_ready
from django.conf import settings

from ctxadmin.operations import pulse
from ctxadmin.privacy import retention


@shared_task
def apply_retention() -> None:
    if settings.RETENTION_DAYS:
        retention.apply_later.enqueue("all")


@shared_task
def tick() -> None:
    pulse.note_tick()


@worker_ready.connect
def start_pulse(sender: Any, **signal: Any) -> None:
    pulse.start(sender.hostname, [queue.name for queue in sender.task_consumer.queues])
