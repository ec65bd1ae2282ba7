from typing import Any

from django.contrib import admin
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.functional import cached_property

from ctxkit.models import Job

MOST_COUNTED = 10_000


class CappedPaginator(Paginator[Any]):
    """Counts only the first rows, since counting millions takes longer than showing a page."""

    @cached_property
    def count(self) -> int:
        assert isinstance(self.object_list, QuerySet)
        return self.object_list.order_by().values("pk")[:MOST_COUNTED].count()


class LargeAdmin(admin.ModelAdmin[Any]):
    """For tables that grow with traffic. Only the first rows are counted and paged."""

    paginator = CappedPaginator
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    list_per_page = 50


class ReadOnlyAdmin(LargeAdmin):
    """For rows that only the product writes."""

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
