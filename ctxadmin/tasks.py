"""The project's scheduled tasks, and the workers' heartbeats."""

from typing import Any

from celery import shared_task
from celery.signals import worker_init, worker_ready
from django.conf import settings

from ctxadmin.db import timeouts
from ctxadmin.gateway import status
from ctxadmin.monitoring import anomalies
from ctxadmin.operations import heartbeats
from ctxadmin.privacy import erasure, retention, spooled  # noqa: F401 (a worker learns of jobs by importing them)


@shared_task
def apply_retention() -> None:
    if settings.RETENTION_DAYS:
        retention.apply_later.enqueue("all")


@shared_task
def expire_gateway_rows() -> None:
    spooled.delete_expired_batches()
    status.delete_stopped()


@shared_task
def check_anomalies() -> None:
    anomalies.check()


@shared_task
def tick() -> None:
    heartbeats.record_tick()


@worker_init.connect
def limit_database_waits(**signal: Any) -> None:
    timeouts.set_default(timeouts.WORKER_SECONDS)


@worker_ready.connect
def start_heartbeat(sender: Any, **signal: Any) -> None:
    heartbeats.start(sender.hostname, [queue.name for queue in sender.task_consumer.queues])
