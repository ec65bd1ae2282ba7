from datetime import timedelta

from celery import shared_task
from django.utils import timezone

from ctxkit import jobs
from ctxkit.models import Job

KEEP_FINISHED = timedelta(days=14)


@shared_task
def work(queue: str) -> None:
    jobs.run_next(queue)


@shared_task
def sweep() -> None:
    """Notify workers of whatever a crash, a lost message or a retry left waiting, and forget old jobs."""
    for queue in (jobs.QUICK, jobs.SLOW):
        if jobs.has_work(queue):
            jobs.notify_worker(queue)
    finished = Job.objects.filter(state__in=[Job.State.DONE, Job.State.FAILED, Job.State.CANCELLED])
    finished.filter(queue__in=[jobs.QUICK, jobs.SLOW], due_at__lt=timezone.now() - KEEP_FINISHED).delete()
