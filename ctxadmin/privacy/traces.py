"""What deleted conversations leave behind outside their own tables."""

from django.contrib.admin.models import LogEntry
from django.contrib.contenttypes.models import ContentType

from conversations.review.erasure import delete_leftovers
from conversations.transfer.erasure import redact_reports
from ctxkit import slices
from ctxkit.models import Job
from ctxkit.redaction import without_values

BATCH = 500


def remove() -> None:
    _delete_admin_history()
    redact_reports()
    delete_leftovers()
    for pk, error in list(Job.objects.exclude(error="").values_list("pk", "error")):
        if (redacted := without_values(error)) != error:
            Job.objects.filter(pk=pk, error=error).update(error=redacted)


def _delete_admin_history() -> None:
    """It quotes each row that was changed there, and outlives the row."""
    for kind in ContentType.objects.filter(app_label__in=["conversations", "costs", "ctxkit"]):
        history = LogEntry.objects.filter(content_type=kind).order_by()
        named = list(history.values_list("object_id", flat=True).distinct())
        for start in range(0, len(named), BATCH):
            gone = set(named[start : start + BATCH])
            if kind.model_class():
                gone -= set(
                    map(str, kind.get_all_objects_for_this_type(pk__in=gone).values_list("pk", flat=True))
                )
            slices.delete(history.filter(object_id__in=gone))
