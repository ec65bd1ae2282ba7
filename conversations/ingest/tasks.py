"""Importing and syncing in the background. Importing `uploads` also registers its job with the worker."""

from dataclasses import asdict

from celery import shared_task
from django.conf import settings

from conversations.ingest import uploads
from conversations.ingest.sync import database
from conversations.ingest.sync.passes import Sync
from ctxkit import jobs
from ctxkit.models import Job

SCHEDULED = "schedule"


@shared_task
def discard_leftovers() -> None:
    uploads.discard_leftovers()


@shared_task
def sync_database() -> None:
    if settings.SYNC_DATABASE_URL:
        job = sync.enqueue(SCHEDULED)
        # There is one a minute, so only the last outcome is kept.
        earlier = Job.objects.filter(kind=job.kind, pk__lt=job.pk).order_by("-pk")
        Job.objects.filter(pk__in=earlier[1:].values("pk")).delete()


@jobs.work("sync")
def sync(job: Job) -> dict[str, int]:
    with database.connect(settings.SYNC_DATABASE_URL) as theirs:
        syncing = Sync(theirs, settings.SYNC_APP)
        for count in syncing.run():
            job.report(count, 0)
    return asdict(syncing.tally)
