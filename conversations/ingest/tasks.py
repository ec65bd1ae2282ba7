"""Importing and syncing in the background. Importing these modules also registers their jobs."""

from celery import shared_task

from conversations.ingest import uploads
from conversations.ingest.sync import scheduled


@shared_task
def discard_leftovers() -> None:
    uploads.discard_leftovers()


@shared_task
def sync_database() -> None:
    scheduled.queue()
