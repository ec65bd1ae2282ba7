from typing import Any

from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group, User
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.decorators import method_decorator

from ctxadmin.access.offboarding import offering_orphaned_keys
from ctxadmin.models import ApiKey, AuditEntry, Heartbeat, Identity
from ctxkit.admin import ReadOnlyAdmin

admin.site.site_header = admin.site.site_title = "ctxadmin"
admin.site.unregister([User, Group])


@admin.register(User)
@method_decorator(offering_orphaned_keys, name="change_view")
@method_decorator(offering_orphaned_keys, name="changelist_view")
@method_decorator(offering_orphaned_keys, name="delete_view")
class UserAdmin(auth_admin.UserAdmin[User]):
    pass


@admin.register(Group)
@method_decorator(offering_orphaned_keys, name="change_view")
@method_decorator(offering_orphaned_keys, name="changelist_view")
@method_decorator(offering_orphaned_keys, name="delete_view")
class GroupAdmin(auth_admin.GroupAdmin):
    pass


@admin.register(ApiKey)
class ApiKeyAdmin(admin.ModelAdmin[ApiKey]):
    list_display = ["name", "hint", "scope", "created_by_name", "created_at", "last_used_at", "revoked_at"]
    list_filter = ["scope", ("revoked_at", admin.EmptyFieldListFilter)]
    search_fields = ["name", "hint", "created_by_name"]
    readonly_fields = ["hint", "created_by_name", "created_at", "last_used_at", "revoked_at"]
    actions = ["revoke"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False  # The API keys page makes them, since it can show the secret.

    @admin.action(description="Revoke selected keys", permissions=["change"])
    def revoke(self, request: HttpRequest, queryset: QuerySet[ApiKey]) -> None:
        for key in queryset:
            key.revoke()


@admin.register(AuditEntry)
class AuditEntryAdmin(ReadOnlyAdmin):
    list_display = ["created_at", "actor", "action", "user_id", "detail"]
    list_filter = ["action", "created_at"]
    search_fields = ["actor__exact", "user_id__exact"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


@admin.register(Identity)
class IdentityAdmin(admin.ModelAdmin[Identity]):
    """After a move to another provider, an admin can tie an account to the person's new identity here."""

    list_display = ["user", "issuer", "subject"]
    search_fields = ["user__username", "subject"]


@admin.register(Heartbeat)
class HeartbeatAdmin(ReadOnlyAdmin):
    list_display = ["name", "service", "seen_at"]
    list_filter = ["service"]
    search_fields = ["name"]
