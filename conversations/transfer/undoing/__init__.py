"""Undoing an import, from the notes that `recording.journal` made of it.

Each step is one short transaction, and deletes the notes that it has dealt with, so that a run which was
interrupted can be run again. What another import relies on is kept and handed over to that import, whose
own undoing then removes it.
"""

import time
from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from conversations import deletion
from conversations.models import ImportedChange, ImportedCharge, Upload
from conversations.transfer import uploads
from conversations.transfer.undoing import charges, side_effects, transcripts
from conversations.transfer.undoing.outcome import Outcome
from conversations.transfer.undoing.side_effects import WHAT_STAYS
from ctxkit import jobs, locks
from ctxkit.errors import Refused
from ctxkit.models import Job

__all__ = ["WHAT_STAYS", "Outcome", "can_undo", "check", "undo", "undo_later"]

REPORT_EVERY_SECONDS = 2


def can_undo(upload: Upload) -> bool:
    is_unfinished = bool(upload.undo_report) and not upload.undone_at
    return is_unfinished or any(notes.exists() for notes in _notes(upload))


def check(upload: Upload) -> None:
    uploads.fail_abandoned()
    if Upload.objects.filter(pk=upload.pk, job__state__in=Job.ACTIVE).exists():
        raise Refused("The import is still running. Stop it first, or wait for it to end.")
    if not can_undo(upload):
        raise Refused(
            "The import has been undone." if upload.undone_at else "The import left nothing to undo."
        )


def undo(upload: Upload, *, actor: str, progress: Callable[[int, int], None]) -> Outcome:
    deletion.finish_interrupted()
    total, reported = _remaining(upload), time.monotonic()
    # Conversations go first: a charge stays if its call does.
    for step in (transcripts.undo_some, charges.undo_some):
        while step(upload, actor):
            locks.pause()
            if time.monotonic() - reported > REPORT_EVERY_SECONDS:
                progress(max(0, total - _remaining(upload)), total)
                reported = time.monotonic()
    side_effects.undo(upload)
    Upload.objects.filter(pk=upload.pk).update(undone_at=timezone.now())
    upload.refresh_from_db()
    return Outcome(**upload.undo_report)


@jobs.work("undo-import")
def undo_later(job: Job) -> None:
    if upload := Upload.objects.filter(pk=job.subject).first():
        undo(upload, actor=job.arguments["actor"], progress=job.report)


def _notes(upload: Upload) -> list[QuerySet[Any]]:
    return [ImportedChange.objects.filter(upload=upload), ImportedCharge.objects.filter(upload=upload)]


def _remaining(upload: Upload) -> int:
    return sum(notes.count() for notes in _notes(upload))
