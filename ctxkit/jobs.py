"""Declare background work, queue it, and run it so that a crash or a lost message loses nothing.

    @jobs.work("reprice")
    def reprice(job: Job) -> None: ...

    reprice.enqueue("2026-12", first="2026-12-01")

Work is run again after a crash, so it must be safe to repeat. What it returns is kept as `job.result`.
To fail with a reason, it raises `Refused`; to be tried later, `Retry`.
"""

import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import IntegrityError, InterfaceError, OperationalError, transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from ctxkit import broker, cancelling, leases
from ctxkit.errors import Refused
from ctxkit.models import Cancelled, Job, Trigger

logger = logging.getLogger(__name__)

QUICK = "quick"  # Alerts and sweeps. Nothing here may wait for a model.
SLOW = "slow"
MAX_ATTEMPTS = 6
MAX_RACES = 20
TRIGGERS_AT_ONCE = 100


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
        job, created = _active_job(self.kind, str(subject), self.queue, arguments)
        if created:
            notify_worker(self.queue)
        return job

    def trigger(self, subject: object) -> None:
        """Have this work start for `subject` after the current transaction commits, even if it is running.

        Use it when the work must see what the transaction wrote. It is one INSERT that takes no lock.
        Triggers that arrive before the job starts make one job.
        """
        Trigger.objects.create(kind=self.kind, subject=str(subject), queue=self.queue)
        notify_worker(self.queue)

    def latest(self, subject: object) -> Job | None:
        return Job.objects.filter(kind=self.kind, subject=str(subject)).order_by("pk").last()


registry: dict[str, Work] = {}


def work(kind: str, *, queue: str = SLOW) -> Callable[[Callable[[Job], Any]], Work]:
    def register(run: Callable[[Job], Any]) -> Work:
        registry[kind] = Work(kind, queue, run)
        return registry[kind]

    return register


def send_after_commit(task: str, *arguments: str, queue: str = QUICK) -> None:
    """Send a Celery task after the commit, without waiting for the broker. A sweep must back it up."""
    message = broker.Message(task, arguments, queue)
    transaction.on_commit(lambda: broker.publisher.publish(message), robust=True)


def notify_worker(queue: str) -> None:
    send_after_commit("ctxkit.tasks.work", queue, queue=queue)


def due(queue: str) -> QuerySet[Job]:
    return Job.due().filter(queue=queue)


def has_work(queue: str) -> bool:
    return due(queue).exists() or _ready_triggers(queue).exists()


def run_next(queue: str) -> Job | None:
    """Take the job that has waited longest, and run it here."""
    _queue_triggered(queue)
    taken = leases.take(due(queue).order_by("due_at")[:1]) if due(queue).exists() else []
    if not taken:
        return None
    job = taken[0]
    if has_work(queue):
        notify_worker(queue)
    with leases.keeping(taken):
        outcome = _attempt(job)
    job.held().update(**outcome)
    if Trigger.objects.filter(kind=job.kind, subject=job.subject).exists():
        notify_worker(queue)
    return job


def _active_job(kind: str, subject: str, queue: str, arguments: dict[str, Any]) -> tuple[Job, bool]:
    """The queued or running job, and whether it had to be created."""
    active = Job.objects.filter(kind=kind, subject=subject, state__in=Job.ACTIVE)
    # Unlike `get_or_create`, this goes on if a job that another transaction made first has already ended.
    for _ in range(MAX_RACES):
        if job := active.first():
            return job, False
        with suppress(IntegrityError), transaction.atomic():
            return Job.objects.create(kind=kind, subject=subject, queue=queue, arguments=arguments), True
    raise OperationalError(f"The job {kind} could not be queued in {MAX_RACES} tries.")


def _ready_triggers(queue: str) -> QuerySet[Trigger]:
    """The triggers whose job is not running. A running job may have read its input already."""
    running = Job.objects.filter(kind=OuterRef("kind"), subject=OuterRef("subject"), state=Job.State.RUNNING)
    return Trigger.objects.filter(~Exists(running), queue=queue)


def _queue_triggered(queue: str) -> None:
    ids = defaultdict(list)
    for trigger in _ready_triggers(queue).order_by("pk")[:TRIGGERS_AT_ONCE]:
        ids[trigger.kind, trigger.subject].append(trigger.pk)
    for (kind, subject), pks in ids.items():
        with transaction.atomic():
            if not Trigger.objects.filter(pk__in=pks).delete()[0]:
                continue  # Another worker was first.
            job, _ = _active_job(kind, subject, queue, {})
            transaction.set_rollback(job.state == Job.State.RUNNING)


def _attempt(job: Job) -> dict[str, Any]:
    """Run the job, and return the changes to its row."""
    if job.attempts > MAX_ATTEMPTS:
        return _ended(Job.State.FAILED, error=f"Its worker stopped {MAX_ATTEMPTS} times before it finished.")
    try:
        with cancelling.running(job):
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
