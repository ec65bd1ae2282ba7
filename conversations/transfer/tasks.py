"""Importing and syncing in the background. Importing these modules also registers their jobs."""

from celery import shared_task

from conversations.transfer import uploads
from conversations.transfer.sync import scheduled


@shared_task
def discard_leftovers() -> None:
    uploads.discard_leftovers()


@shared_task
def sync_database() -> None:
    scheduled.queue()
