"""Signs of life from the workers and the schedule, for the status page."""

import threading
import time
from contextlib import suppress
from datetime import timedelta

from django.db import InterfaceError, OperationalError, connection
from django.utils import timezone

from ctxadmin.models import Heartbeat
from ctxadmin.models.heartbeat import INTERVAL, SCHEDULE

FORGET_AFTER = timedelta(minutes=10)


def start(worker: str, queues: list[str]) -> None:
    """From a thread of its own, so that a worker that is busy with long jobs is still seen to be alive."""

    def beat() -> None:
        while True:
            with suppress(OperationalError, InterfaceError):
                for queue in queues:
                    Heartbeat.note(worker if len(queues) == 1 else f"{worker} ({queue})", queue)
            connection.close()
            time.sleep(INTERVAL.total_seconds())

    threading.Thread(target=beat, daemon=True).start()


def note_tick() -> None:
    """A tick proves the whole path: beat, the broker and a worker."""
    Heartbeat.note("beat", SCHEDULE)
    Heartbeat.objects.filter(seen_at__lt=timezone.now() - FORGET_AFTER).delete()
