from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from ctxkit.models import Job


class ReadOnlyAdmin(admin.ModelAdmin[Any]):
    """For rows that only the product writes."""

    show_full_result_count = False

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


@admin.register(Job)
class JobAdmin(ReadOnlyAdmin):
    list_display = ["kind", "subject", "state", "attempts", "created_at", "finished_at", "error"]
    list_filter = ["state", "kind"]
    search_fields = ["subject", "error"]
    actions = ["cancel"]

    @admin.action(description="Cancel selected jobs", permissions=["delete"])
    def cancel(self, request: HttpRequest, queryset: QuerySet[Job]) -> None:
        for job in queryset:
            job.cancel()
