"""Files that operators upload, and how far an application's database has been read."""

from django.db import models
from django.utils import timezone


class Upload(models.Model):
    """An uploaded file. Its job's result is the report, and it is forgotten together with that job."""

    name = models.CharField(max_length=255)
    size = models.PositiveBigIntegerField()
    options = models.JSONField(default=dict, blank=True)
    author = models.CharField(max_length=255, blank=True)
    job = models.OneToOneField("ctxkit.Job", models.CASCADE, null=True, blank=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name


class UploadChunk(models.Model):
    """Part of a file. It waits in the database because the worker may be on another machine."""

    upload = models.ForeignKey(Upload, models.CASCADE, related_name="chunks")
    data = models.BinaryField()

    def __str__(self) -> str:
        return f"Part of upload {self.upload_id}"


class SyncSource(models.Model):
    """An application's database. The marks are its PostgreSQL transaction ids."""

    name = models.CharField(max_length=500, unique=True, help_text="Host, port, database and schema.")
    read_below = models.BigIntegerField(
        null=True, blank=True, help_text="Rows written by earlier transactions have been read."
    )
    pass_below = models.BigIntegerField(
        null=True, blank=True, help_text="What the mark becomes when the unfinished pass ends."
    )
    pass_after = models.UUIDField(null=True, blank=True, help_text="The last conversation of that pass.")
    compared_up_to = models.BigIntegerField(
        default=0, help_text="The last of our own charges that was checked against the synced rows."
    )
    synced_at = models.DateTimeField(null=True, blank=True)
    problems = models.JSONField(
        default=dict, blank=True, help_text="Refused conversations by id. Each pass tries them again."
    )

    def __str__(self) -> str:
        return self.name
