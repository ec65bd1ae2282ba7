"""Declare background work, queue it, and run it so that a crash or a lost message loses nothing.

    @jobs.work("reprice")
    def reprice(job: Job) -> None: ...

    reprice.enqueue("2026-12", first="2026-12-01")

Work is run again after a crash, so it must be safe to repeat. What it returns is kept as `job.result`.
To fail with a reason, it raises `Refused`; to be tried later, `Retry`.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from celery import current_app
from django.conf import settings
from django.db import InterfaceError, OperationalError, transaction
from django.db.models import QuerySet
from django.utils import timezone
from kombu.exceptions import OperationalError as BrokerError

from ctxkit import leases
from ctxkit.errors import Refused
from ctxkit.models import Cancelled, Job

logger = logging.getLogger(__name__)

QUICK = "quick"  # Alerts and sweeps. Nothing here may wait for a model.
SLOW = "slow"
MAX_ATTEMPTS = 6


class Retry(Exception):
    """A temporary failure. Without `seconds`, the wait doubles with each attempt."""

    def __init__(self, reason: str, *, seconds: float | None = None) -> None:
        super().__init__(reason)
        self.seconds = seconds


@dataclass(frozen=True)
class Work:
    kind: str
    queue: str
    run: Callable[[Job], Any]

    def enqueue(self, subject: object, **arguments: Any) -> Job:
        """Queue this work, or return the job that is already queued or running for `subject`."""
        job, created = Job.objects.get_or_create(
            kind=self.kind,
            subject=str(subject),
            state__in=Job.ACTIVE,
            defaults={"queue": self.queue, "arguments": arguments},
        )
        if created:
            notify_worker(self.queue)
        return job

    def latest(self, subject: object) -> Job | None:
        return Job.objects.filter(kind=self.kind, subject=str(subject)).order_by("pk").last()


registry: dict[str, Work] = {}


def work(kind: str, *, queue: str = SLOW) -> Callable[[Callable[[Job], Any]], Work]:
    def register(run: Callable[[Job], Any]) -> Work:
        registry[kind] = Work(kind, queue, run)
        return registry[kind]

    return register


def send_after_commit(task: str, *arguments: str, queue: str = QUICK) -> None:
    """Wake a worker. A broker that is down is only logged, since a periodic sweep follows."""

    def send() -> None:
        try:
            current_app.send_task(task, arguments, queue=queue, retry=False)
        except BrokerError as error:
            logger.warning("The queue cannot be reached, so %s waits: %s", task, error)

    transaction.on_commit(send, robust=True)


def notify_worker(queue: str) -> None:
    send_after_commit("ctxkit.tasks.work", queue, queue=queue)


def due(queue: str) -> QuerySet[Job]:
    """Jobs that wait for a worker, those whose worker has died included."""
    return Job.objects.filter(state__in=Job.ACTIVE, queue=queue, due_at__lte=timezone.now())


def run_next(queue: str) -> Job | None:
    """Take the job that has waited longest, and run it here."""
    job = _claim(queue)
    if job is None:
        return None
    if due(queue).exists():
        notify_worker(queue)
    with leases.renewing(lambda: job.held().update(due_at=leases.expiry())):
        outcome = _attempt(job)
    job.held().update(**outcome)
    return job


def _claim(queue: str) -> Job | None:
    with transaction.atomic():
        job = due(queue).select_for_update(skip_locked=True).order_by("due_at").first()
        if job:
            job.state = Job.State.RUNNING
            job.attempts += 1
            job.due_at = leases.expiry()
            job.save(update_fields=["state", "attempts", "due_at"])
    return job


def _attempt(job: Job) -> dict[str, Any]:
    """Run the job, and return the changes to its row."""
    if job.attempts > MAX_ATTEMPTS:
        return _ended(Job.State.FAILED, error=f"Its worker stopped {MAX_ATTEMPTS} times before it finished.")
    try:
        return _ended(Job.State.DONE, result=registry[job.kind].run(job), error="")
    except Cancelled:
        return _ended(Job.State.CANCELLED)
    except Refused as error:
        return _ended(Job.State.FAILED, error=str(error))
    except Retry as error:
        return _postponed(job, str(error), error.seconds)
    except (OperationalError, InterfaceError) as error:
        return _postponed(job, f"The database was unavailable: {error}", None)
    except Exception as error:
        logger.exception("Job %s failed", job.pk)
        return _ended(Job.State.FAILED, error=f"{type(error).__name__}: {error}")


def _ended(state: Job.State, **changes: Any) -> dict[str, Any]:
    return {"state": state, "finished_at": timezone.now(), **changes}


def _postponed(job: Job, reason: str, seconds: float | None) -> dict[str, Any]:
    if job.attempts >= MAX_ATTEMPTS:
        return _ended(Job.State.FAILED, error=reason)
    wait = timedelta(seconds=settings.RETRY_SECONDS * 2 ** (job.attempts - 1) if seconds is None else seconds)
    return {"state": Job.State.QUEUED, "error": reason, "due_at": timezone.now() + wait}
