"""Importing and syncing in the background."""

from celery import shared_task

from conversations.ingest import uploads


@shared_task
def discard_leftovers() -> None:
    uploads.discard_leftovers()
