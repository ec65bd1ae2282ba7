"""Takes an erased user out of uploads, and quoted values out of the reports of imports and syncs."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from tempfile import TemporaryFile
from time import monotonic, sleep
from typing import IO, Any

from django.db import transaction
from django.utils import timezone

from conversations.formats.files import archives
from conversations.models import SyncSource, Upload
from conversations.transfer import uploads
from ctxkit import slices
from ctxkit.errors import Refused
from ctxkit.models import Job
from ctxkit.redaction import REMOVED, without_values

STOPPED = "A user in this file was erased. Take their records out of it, and import it again."
WORKER_STOPS_WITHIN_SECONDS = 10


def stop_uploads_naming(user_id: str) -> int:
    """Fail each upload that is still to be imported and would bring the user back. Returns their number."""
    uploads.discard_leftovers()
    pattern = _spellings(user_id)
    waiting = Upload.objects.filter(chunks__isnull=False).distinct()
    naming = [
        upload
        for upload in waiting
        if upload.options.get("user") == user_id or any(map(pattern.search, _texts(upload, user_id)))
    ]
    for upload in naming:
        _stop(upload)
    return len(naming)


def forget_uploads(user_id: str) -> None:
    """An upload can name a user in its file name, and as the one that its records were filed under."""
    pattern = _spellings(user_id)
    for upload in Upload.objects.all():
        if upload.options.get("user") == user_id:
            upload.options["user"] = REMOVED
        elif not pattern.search(upload.name):
            continue
        suffix = upload.name.rpartition(".")[2]  # It chooses the reader.
        Upload.objects.filter(pk=upload.pk).update(name=f"{REMOVED}.{suffix}", options=upload.options)


def redact_reports() -> None:
    """Nothing says whose words a refused record held, so every report loses the values that it quotes."""
    for job in Job.objects.filter(kind=uploads.import_upload.kind, result__isnull=False):
        if (result := _redacted(job.result)) != job.result:
            Job.objects.filter(pk=job.pk).update(result=result)
    with transaction.atomic():
        for source in SyncSource.objects.select_for_update():
            source.problems = _redacted(source.problems)
            source.save(update_fields=["problems"])


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_redacted, value))
    return without_values(value) if isinstance(value, str) else value


def _stop(upload: Upload) -> None:
    with transaction.atomic():
        upload = Upload.objects.select_for_update().get(pk=upload.pk)
        Upload.objects.filter(pk=upload.pk).update(kept_until=None)
        job = Job.objects.filter(pk=uploads.attach_job(upload).pk, state__in=Job.ACTIVE)
        is_running = job.filter(state=Job.State.RUNNING, due_at__gt=timezone.now()).exists()
        job.update(state=Job.State.FAILED, error=STOPPED, finished_at=timezone.now())
    # Its worker may store more records before it notices. It then deletes the bytes, which is the sign.
    deadline = monotonic() + WORKER_STOPS_WITHIN_SECONDS
    while is_running and upload.chunks.exists() and monotonic() < deadline:
        sleep(0.05)
    slices.delete(upload.chunks.all())


def _spellings(user_id: str) -> re.Pattern[str]:
    """The id as a whole word, with any of its characters escaped as JSON or CSV would."""

    def spellings(character: str) -> str:
        units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
        numbered = "(?i:" + "".join(rf"\\u{unit}" for unit in units) + ")"
        escaped = {character, json.dumps(character)[1:-1], {"/": r"\/", '"': '""'}.get(character, character)}
        return f"(?:{'|'.join([*map(re.escape, sorted(escaped)), numbered])})"

    return re.compile(rf"(?<![A-Za-z0-9]){''.join(map(spellings, user_id))}(?![A-Za-z0-9])")


def _texts(upload: Upload, user_id: str) -> Iterator[str]:
    """The file's text, in parts that overlap by more than the longest spelling of the id."""
    with TemporaryFile() as file, suppress(Refused):  # The import stops at the same limit.
        file.writelines(uploads.contents(upload))
        for member in archives.members(file, lambda warnings: None):
            if isinstance(member, archives.Member):
                yield member.account
                yield from _decoded(member.file, upload.options.get("encoding"), 12 * len(user_id) + 1)


def _decoded(file: IO[bytes], encoding: str | None, overlap: int) -> Iterator[str]:
    decoder, text = None, ""
    file.seek(0)
    while data := file.read(uploads.CHUNK_BYTES):
        decoder = decoder or codecs.getincrementaldecoder(encoding or json.detect_encoding(data[:4]))(
            "replace"
        )
        try:
            text = text[-overlap:] + decoder.decode(data)
        except UnicodeError:  # Such as UTF-16 without its mark. The import will refuse it.
            return
        yield text
