import threading
from datetime import timedelta

from celery import shared_task
from django.conf import settings
from django.utils import timezone

from ctxkit import jobs
from ctxkit.models import Job

KEEP_FINISHED = timedelta(days=14)

_slow_threads = threading.Semaphore(settings.WORKER_THREADS)


@shared_task
def work(queue: str) -> None:
    """A worker may serve both queues, and slow jobs must then leave threads for alerts."""
    if queue != jobs.SLOW:
        jobs.run_next(queue)
    elif _slow_threads.acquire(blocking=False):
        try:
            job = jobs.run_next(queue)
        finally:
            _slow_threads.release()
        if job and jobs.has_work(queue):  # Its message may have come while no thread was free.
            jobs.notify_worker(queue)


@shared_task
def sweep() -> None:
    """Notify workers of whatever a crash, a lost message or a retry left waiting, and forget old jobs."""
    for queue in (jobs.QUICK, jobs.SLOW):
        if jobs.has_work(queue):
            jobs.notify_worker(queue)
    finished = Job.objects.filter(state__in=[Job.State.DONE, Job.State.FAILED, Job.State.CANCELLED])
    finished.filter(queue__in=[jobs.QUICK, jobs.SLOW], due_at__lt=timezone.now() - KEEP_FINISHED).delete()
