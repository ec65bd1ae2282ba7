"""Budgets and their alerts. A change here raises the same alerts as on the page."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from costs import limits
from costs.alerts import addressing, content
from costs.forms.budgets import BudgetForm
from costs.models import Alert, Budget, Delivery, ExcludedApp, Spender
from costs.templatetags.spending import exact_usd
from ctxkit.admin import ReadOnlyAdmin


@admin.register(Budget)
class BudgetAdmin(admin.ModelAdmin[Budget]):
    form = BudgetForm
    fields = ["scope", *Spender._fields, *BudgetForm.Meta.fields, "exempt"]
    list_display = ["__str__", "daily", "monthly", "thresholds", "block"]
    list_filter = ["scope", "block", "is_sample"]
    search_fields = [*Spender._fields, "emails"]
    ordering = [*Spender._fields, "scope"]

    def get_readonly_fields(self, request: HttpRequest, obj: Budget | None = None) -> list[str]:
        return ["scope", *Spender._fields] if obj else []

    @admin.display(description="Daily limit", ordering="daily_nanos")
    def daily(self, budget: Budget) -> str:
        return exact_usd(budget.daily_nanos)

    @admin.display(description="Monthly limit", ordering="monthly_nanos")
    def monthly(self, budget: Budget) -> str:
        return exact_usd(budget.monthly_nanos)

    def save_model(self, request: HttpRequest, obj: Budget, form: Any, change: bool) -> None:
        limits.save(obj)

    def delete_model(self, request: HttpRequest, obj: Budget) -> None:
        limits.remove(obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Budget]) -> None:
        for budget in queryset:
            limits.remove(budget)


@admin.register(ExcludedApp)
class ExcludedAppAdmin(admin.ModelAdmin[ExcludedApp]):
    search_fields = ["name"]
    ordering = ["name"]

    def save_model(self, request: HttpRequest, obj: ExcludedApp, form: Any, change: bool) -> None:
        with limits.changing():
            super().save_model(request, obj, form, change)

    def delete_model(self, request: HttpRequest, obj: ExcludedApp) -> None:
        with limits.changing():
            super().delete_model(request, obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[ExcludedApp]) -> None:
        with limits.changing():
            super().delete_queryset(request, queryset)


@admin.register(Alert)
class AlertAdmin(ReadOnlyAdmin):
    list_display = ["subject", "created_at", "state", "error", "acknowledged_by"]
    list_filter = ["kind", "state", ("acknowledged_at", admin.EmptyFieldListFilter), "created_at"]
    search_fields = ["user_id", "app", "recipients", "error"]
    actions = ["acknowledge", "resend"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False  # The row is what keeps its threshold from alerting again.

    def has_handle_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("costs.change_alert")

    @admin.display(description="Subject")
    def subject(self, alert: Alert) -> str:
        return content.subject(alert)

    @admin.action(description="Acknowledge selected alerts", permissions=["handle"])
    def acknowledge(self, request: HttpRequest, queryset: Any) -> None:
        self.message_user(request, f"Acknowledged {queryset.acknowledge(request.user.get_username()):,}.")

    @admin.action(description="Send selected alerts again", permissions=["handle"])
    def resend(self, request: HttpRequest, queryset: QuerySet[Alert]) -> None:
        self.message_user(request, f"Queued {addressing.resend(queryset):,}.")


@admin.register(Delivery)
class DeliveryAdmin(ReadOnlyAdmin):
    list_display = ["address", "alert", "state", "attempts", "tried_at", "error"]
    list_filter = ["state", "channel"]
    list_select_related = ["alert"]
    search_fields = ["address", "error"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False  # Its alert's state sums it up.
