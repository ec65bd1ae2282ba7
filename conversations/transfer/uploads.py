"""Keep an uploaded file until a worker has imported it."""

import time
from collections.abc import Iterator
from dataclasses import asdict
from datetime import timedelta
from tempfile import TemporaryFile
from typing import IO, Any

from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from conversations.formats.files import Options
from conversations.models import Upload, UploadChunk
from conversations.transfer.importing import Tally, import_file
from ctxkit import inputs, jobs, slices
from ctxkit.models import Job

CHUNK_BYTES = 1 << 20
PROBLEMS_KEPT = 200
REPORT_EVERY_SECONDS = 0.5
ARRIVES_WITHIN = timedelta(hours=1)


def receive(file: UploadedFile[bytes], options: Options, author: str) -> Upload:
    name = inputs.clean_text(file.name or "")
    upload = Upload.objects.create(name=name, size=file.size or 0, options=asdict(options), author=author)
    # A transaction for each chunk, so that a large file never keeps a bot waiting for SQLite's lock.
    for data in file.chunks(CHUNK_BYTES):
        upload.chunks.create(data=data)
    with transaction.atomic():
        upload = Upload.objects.select_for_update().get(pk=upload.pk)
        attach_job(upload)
    return upload


def attach_job(upload: Upload) -> Job:
    """An erasure may have given it one, which has failed, while the file was arriving."""
    if upload.job is None:
        upload.job = import_upload.enqueue(upload.pk)
        upload.save(update_fields=["job"])
    return upload.job


def contents(upload: Upload) -> Iterator[bytes]:
    for pk in list(upload.chunks.order_by("pk").values_list("pk", flat=True)):
        yield from map(bytes, upload.chunks.filter(pk=pk).values_list("data", flat=True))


@jobs.work("import")
def import_upload(job: Job) -> dict[str, Any]:
    upload = Upload.objects.get(job=job)
    try:
        with TemporaryFile() as file:
            file.writelines(contents(upload))
            job.report(0, upload.size)
            report = _import(file, upload, job)
        with transaction.atomic():
            # With its bytes gone the job cannot be run again, so its result is saved first.
            job.report(upload.size, upload.size)
            job.held().update(result=report, state=Job.State.DONE, finished_at=timezone.now(), error="")
    finally:
        slices.delete(upload.chunks.exclude(upload__job__state__in=Job.ACTIVE))
    return report


def _import(file: IO[bytes], upload: Upload, job: Job) -> dict[str, Any]:
    tally = Tally()
    problems: list[dict[str, Any]] = []
    reported = 0.0

    def progress(done: int) -> None:
        nonlocal reported
        if time.monotonic() - reported > REPORT_EVERY_SECONDS:
            job.report(done, upload.size)
            reported = time.monotonic()

    for problem in import_file(file, upload.name, Options(**upload.options), tally, progress):
        if len(problems) < PROBLEMS_KEPT:
            problems.append(inputs.clean(asdict(problem)))
    return {**asdict(tally), "problems": problems}


def discard_leftovers() -> None:
    """Delete the bytes of uploads that were cancelled, failed or never arrived whole."""
    abandoned = Upload.objects.filter(job=None, created_at__lt=timezone.now() - ARRIVES_WITHIN)
    slices.delete(UploadChunk.objects.filter(upload__in=abandoned))
    abandoned.delete()
    slices.delete(UploadChunk.objects.exclude(Q(upload__job=None) | Q(upload__job__state__in=Job.ACTIVE)))


def cancel(upload: Upload) -> None:
    if upload.job:
        upload.job.cancel()
    discard_leftovers()
