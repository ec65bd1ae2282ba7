"""Syncing CTXADMIN_SYNC_DATABASE_URL in the background."""

from dataclasses import asdict

from django.conf import settings

from conversations.transfer.sync import database
from conversations.transfer.sync.passes import Sync
from ctxkit import jobs
from ctxkit.models import Job


@jobs.work("sync")
def sync(job: Job) -> dict[str, int]:
    with database.connect(settings.SYNC_DATABASE_URL) as theirs:
        syncing = Sync(theirs, settings.SYNC_APP)
        for count in syncing.run():
            job.report(count, 0)
    return asdict(syncing.tally)


def queue() -> None:
    if settings.SYNC_DATABASE_URL:
        job = sync.enqueue("schedule")
        # There is one a minute, so only the last outcome is kept.
        earlier = Job.objects.filter(kind=sync.kind, pk__lt=job.pk).order_by("-pk")
        Job.objects.filter(pk__in=earlier[1:].values("pk")).delete()


def last_error() -> str:
    """Why the last sync failed, if it did."""
    ended = Job.objects.filter(kind=sync.kind).exclude(state__in=Job.ACTIVE).order_by("pk").last()
    return ended.error if ended and settings.SYNC_DATABASE_URL else ""
