"""Files that operators upload, and how far an application's database has been read."""

from django.db import models
from django.utils import timezone


class Upload(models.Model):
    """A file that was uploaded, or given to the command.

    Its job's result is the report, and it is forgotten together with that job.
    """

    name = models.CharField(max_length=255)
    size = models.PositiveBigIntegerField()
    options = models.JSONField(default=dict, blank=True)
    author = models.CharField(max_length=255, blank=True)
    job = models.OneToOneField("ctxkit.Job", models.CASCADE, null=True, blank=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    is_preview = models.BooleanField(default=False, help_text="Nothing of it has been imported.")
    kept_until = models.DateTimeField(
        null=True, blank=True, help_text="A preview's bytes wait this long for the operator to import them."
    )
    undone_at = models.DateTimeField(null=True, blank=True)
    undo_report = models.JSONField(default=dict, blank=True)

    def __str__(self) -> str:
        return self.name

    @property
    def is_kept(self) -> bool:
        return self.kept_until is not None and self.kept_until > timezone.now()


class UploadChunk(models.Model):
    """Part of a file. It waits in the database because the worker may be on another machine."""

    upload = models.ForeignKey(Upload, models.CASCADE, related_name="chunks")
    data = models.BinaryField()
    sample = models.JSONField(
        null=True, blank=True, help_text="A table's first rows. They are here so that they go with its bytes."
    )

    def __str__(self) -> str:
        return f"Part of upload {self.upload_id}"


class ImportedChange(models.Model):
    """What one transaction of an import did to a conversation. See `recording.journal`."""

    # A large import has many, so they outlive it until `discard_old_journals` deletes them in slices.
    upload = models.ForeignKey(
        Upload,
        models.DO_NOTHING,
        null=True,
        db_constraint=False,
        related_name="change_notes",
        help_text="Empty: the row lists what has also come by other routes.",
    )
    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="+")
    change = models.JSONField(default=dict)

    def __str__(self) -> str:
        return f"Change by import {self.upload_id}"


class ImportedCharge(models.Model):
    """A charge that an import added, corrected or repeated."""

    upload = models.ForeignKey(
        Upload, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="charge_notes"
    )
    charge = models.ForeignKey("costs.Charge", models.CASCADE, related_name="+")
    is_added = models.BooleanField(default=False)
    earlier = models.JSONField(null=True, help_text="Its usage and labels before the import corrected it.")
    is_shared = models.BooleanField(default=False, help_text="Its call has since come by another route too.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["upload", "charge"], name="one_note_of_a_charge")]

    def __str__(self) -> str:
        return f"Charge {self.charge_id} of import {self.upload_id}"


class ImportedObject(models.Model):
    """An agent or a policy that an import created."""

    upload = models.ForeignKey(Upload, models.CASCADE, related_name="+")
    agent = models.ForeignKey("conversations.Agent", models.CASCADE, null=True, related_name="+")
    policy = models.ForeignKey("conversations.Policy", models.CASCADE, null=True, related_name="+")

    def __str__(self) -> str:
        return f"Created by import {self.upload_id}"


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
