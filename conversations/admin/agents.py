"""Agents in Django admin. Operators change them on the Apps page."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from conversations.models import Agent
from ctxkit.admin import ReadOnlyAdmin


@admin.register(Agent)
class AgentAdmin(ReadOnlyAdmin):
    list_display = ["name", "app", "label", "task", "role", "learnt_role", "created_at"]
    list_filter = ["role", "learnt_role", "task"]
    search_fields = ["name", "app"]
    fields = ["name", "app", "label", "task", "role", "learnt_role", "created_at", "tools", "edited_by"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False  # Its calls would lose their name.
