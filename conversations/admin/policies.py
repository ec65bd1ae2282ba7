from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from conversations.models import Embedding, Policy, TokenFactor
from ctxkit.admin import ReadOnlyAdmin


@admin.register(Policy)
class PolicyAdmin(admin.ModelAdmin[Policy]):
    list_display = ["name", "is_default", "strategy", "token_budget", "max_turns", "cache", "summary_model"]
    list_filter = ["strategy", "cache", "always_summarise"]
    search_fields = ["name", "summary_prompt"]
    actions = ["make_default"]

    def has_delete_permission(self, request: HttpRequest, obj: Policy | None = None) -> bool:
        return super().has_delete_permission(request, obj) and not (obj and obj.is_default)

    @admin.action(description="Make the selected policy the default", permissions=["change"])
    def make_default(self, request: HttpRequest, queryset: QuerySet[Policy]) -> None:
        match list(queryset):
            case [policy]:
                policy.make_default()
            case _:
                self.message_user(request, "Select exactly one policy.", "error")


@admin.register(TokenFactor)
class TokenFactorAdmin(ReadOnlyAdmin):
    list_display = ["family", "factor", "calls", "learnt_on"]
    list_filter = ["learnt_on"]
    search_fields = ["family"]


@admin.register(Embedding)
class EmbeddingAdmin(ReadOnlyAdmin):
    list_display = ["message_id", "model"]
    list_filter = ["model"]
    search_fields = ["=message__conversation__user_id"]
