"""Keep an uploaded file until a worker has imported it."""

import io
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from tempfile import TemporaryFile
from typing import IO, Any

from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from conversations.formats.files import Options, Problem
from conversations.formats.files.tables import Sample
from conversations.models import ImportedChange, ImportedCharge, Upload, UploadChunk
from conversations.transfer import scratch
from conversations.transfer.importing import Tally, counting, import_file
from ctxkit import inputs, jobs, leases, slices
from ctxkit.errors import Refused
from ctxkit.models import Job

CHUNK_BYTES = 1 << 20
PROBLEMS_KEPT = 200
REPORT_EVERY_SECONDS = 0.5
ARRIVES_WITHIN = timedelta(hours=1)
PREVIEW_KEPT = timedelta(hours=1)
COMMAND_LINE = "command line"
COMMAND_STOPPED = "The command stopped before it finished."
NO_WORKER = "command"  # The queue of a job that a command is running.


@dataclass(frozen=True)
class Watcher:
    progress: Callable[[int], None]
    problem: Callable[[Problem], None]


def receive(file: UploadedFile[bytes], options: Options, author: str, *, is_preview: bool = False) -> Upload:
    name = inputs.clean_text(file.name or "")
    upload = Upload.objects.create(
        name=name, size=file.size or 0, options=asdict(options), author=author, is_preview=is_preview
    )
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


def sample_of(upload: Upload) -> Sample | None:
    stored = upload.chunks.filter(sample__isnull=False).values_list("sample", flat=True).first()
    return Sample(**stored) if stored else None


@transaction.atomic
def restart(upload: Upload, options: Options, *, is_preview: bool) -> None:
    """Import a file that has been previewed, or preview it again."""
    upload = Upload.objects.select_for_update().get(pk=upload.pk)
    if not upload.is_kept:
        raise Refused("The file is no longer waiting to be imported.")
    earlier, upload.job = upload.job, import_upload.enqueue(upload.pk)
    upload.options, upload.is_preview, upload.kept_until = asdict(options), is_preview, None
    upload.save()
    if earlier:
        earlier.delete()


@jobs.work("import")
def import_upload(job: Job) -> dict[str, Any]:
    upload = Upload.objects.get(job=job)
    try:
        with TemporaryFile() as file:
            file.writelines(contents(upload))
            job.report(0, upload.size)
            tally, report = _import(file, upload, job)
        with transaction.atomic():
            # A table of which nothing could be read waits too, for the operator to say how to read it.
            if upload.is_preview or (tally.sample and not tally.has_records):
                _keep(upload, tally.sample)
            # With its bytes gone the job cannot be run again, so its result is saved first.
            _finish(job, upload, report)
    finally:
        slices.delete(_unwanted_chunks().filter(upload=upload))
    return report


def import_here(file: IO[bytes], name: str, options: Options, watcher: Watcher) -> tuple[Upload, Tally]:
    """Import in this process. It has a job all the same, so that the pages can show, stop and undo it."""
    size = file.seek(0, io.SEEK_END)
    with transaction.atomic():
        upload = Upload.objects.create(
            name=inputs.clean_text(name)[-255:], size=size, options=asdict(options), author=COMMAND_LINE
        )
        upload.job = job = Job.objects.create(
            kind=import_upload.kind,
            subject=str(upload.pk),
            queue=NO_WORKER,
            state=Job.State.RUNNING,
            due_at=leases.expiry(),
        )
        upload.save(update_fields=["job"])
    try:
        with leases.keeping([job]):
            tally, report = _import(file, upload, job, watcher)
        _finish(job, upload, report)
    finally:
        _release(Job.objects.filter(pk=job.pk))
    return upload, tally


def fail_abandoned() -> None:
    """End the jobs of commands that were killed."""
    _release(Job.objects.filter(queue=NO_WORKER, due_at__lt=timezone.now()))


def _release(commands: QuerySet[Job]) -> None:
    stopped = {"state": Job.State.FAILED, "error": COMMAND_STOPPED, "finished_at": timezone.now()}
    if pks := list(commands.values_list("pk", flat=True)):
        Job.objects.filter(pk__in=pks, state__in=Job.ACTIVE).update(**stopped)
        Job.objects.filter(pk__in=pks).update(queue=jobs.SLOW)  # Where old jobs are forgotten.


def _import(
    file: IO[bytes], upload: Upload, job: Job, watcher: Watcher | None = None
) -> tuple[Tally, dict[str, Any]]:
    tally = Tally()
    problems: list[dict[str, Any]] = []
    reported = 0.0

    def progress(done: int) -> None:
        nonlocal reported
        if watcher:
            watcher.progress(done)
        if time.monotonic() - reported > REPORT_EVERY_SECONDS:
            with scratch.real_database():
                job.report(done, upload.size)
            reported = time.monotonic()

    with scratch.database() if upload.is_preview else nullcontext(), counting(upload.pk, tally):
        for problem in import_file(file, upload.name, Options(**upload.options), tally, progress):
            if watcher:
                watcher.problem(problem)
            if len(problems) < PROBLEMS_KEPT:
                problems.append(asdict(problem))
    return tally, inputs.clean({**asdict(replace(tally, sample=None)), "problems": problems})


def _keep(upload: Upload, sample: Sample | None) -> None:
    Upload.objects.filter(pk=upload.pk).update(is_preview=True, kept_until=timezone.now() + PREVIEW_KEPT)
    first = upload.chunks.order_by("pk").values("pk")[:1]
    upload.chunks.filter(pk__in=first).update(sample=sample and asdict(sample))


def _finish(job: Job, upload: Upload, report: dict[str, Any]) -> None:
    job.report(upload.size, upload.size)
    job.held().update(result=report, state=Job.State.DONE, finished_at=timezone.now(), error="")


def discard_leftovers() -> None:
    """Delete the bytes of uploads that were cancelled, failed, never arrived whole or were only previewed."""
    abandoned = Upload.objects.filter(job=None, created_at__lt=timezone.now() - ARRIVES_WITHIN)
    slices.delete(UploadChunk.objects.filter(upload__in=abandoned))
    abandoned.delete()
    slices.delete(_unwanted_chunks())
    fail_abandoned()


def discard_old_journals() -> None:
    """Delete the notes of imports that have been forgotten."""
    for model in (ImportedChange, ImportedCharge):
        noted = set(model.objects.exclude(upload=None).values_list("upload", flat=True).distinct())
        for pk in noted - set(Upload.objects.values_list("pk", flat=True)):
            slices.delete(model.objects.filter(upload=pk))
    of_imports = ImportedChange.objects.filter(conversation=OuterRef("conversation")).exclude(upload=None)
    slices.delete(ImportedChange.objects.filter(~Exists(of_imports), upload=None))


def _unwanted_chunks() -> QuerySet[UploadChunk]:
    is_wanted = Q(job=None) | Q(job__state__in=Job.ACTIVE) | Q(kept_until__gt=timezone.now())
    return UploadChunk.objects.exclude(upload__in=Upload.objects.filter(is_wanted))


def cancel(upload: Upload) -> None:
    if upload.job:
        upload.job.cancel()
    Upload.objects.filter(pk=upload.pk).update(kept_until=None)
    discard_leftovers()
