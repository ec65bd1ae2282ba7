"""Importing and syncing in the background. Importing these modules also registers their jobs."""

from celery import shared_task

from conversations.transfer import undoing, uploads  # noqa: F401
from conversations.transfer.sync import scheduled


# These keep the names that they had in 0.1.0, whose messages may still be queued.
@shared_task(name="conversations.ingest.tasks.discard_leftovers")
def discard_leftovers() -> None:
    uploads.discard_leftovers()
    uploads.discard_old_journals()


@shared_task(name="conversations.ingest.tasks.sync_database")
def sync_database() -> None:
    scheduled.queue()
