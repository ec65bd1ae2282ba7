"""Heartbeats of the workers and the schedule, for the status page."""

import threading
import time
from contextlib import suppress
from datetime import timedelta

from django.db import InterfaceError, OperationalError, connection
from django.utils import timezone

from ctxadmin.models import Heartbeat
from ctxadmin.models.heartbeat import INTERVAL, SCHEDULE

DELETE_AFTER = timedelta(minutes=10)


def start(worker: str, queues: list[str]) -> None:
    """Record heartbeats from a separate thread, so that they go on while the worker runs long jobs."""

    def beat() -> None:
        while True:
            with suppress(OperationalError, InterfaceError):
                for queue in queues:
                    Heartbeat.record(worker if len(queues) == 1 else f"{worker} ({queue})", queue)
            connection.close()
            time.sleep(INTERVAL.total_seconds())

    threading.Thread(target=beat, daemon=True).start()


def record_tick() -> None:
    """Record that a scheduled task ran, which shows that beat, the broker and a worker are all up."""
    Heartbeat.record("beat", SCHEDULE)
    Heartbeat.objects.filter(seen_at__lt=timezone.now() - DELETE_AFTER).delete()
