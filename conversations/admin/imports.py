from django.contrib import admin

from conversations.models import SyncSource, Upload
from ctxkit.admin import ReadOnlyAdmin


@admin.register(Upload)
class UploadAdmin(ReadOnlyAdmin):
    list_display = ["name", "job__state", "size", "author", "created_at"]
    list_filter = ["job__state", "created_at"]
    list_select_related = ["job"]
    search_fields = ["name", "author"]


@admin.register(SyncSource)
class SyncSourceAdmin(ReadOnlyAdmin):
    """Deleting a source makes the next sync read every row again."""

    list_display = ["name", "synced_at", "refused"]
    list_filter = ["synced_at"]
    search_fields = ["name"]

    @admin.display(description="Refused conversations")
    def refused(self, source: SyncSource) -> int:
        return len(source.problems)
