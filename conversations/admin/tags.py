from django.contrib import admin

from conversations.models import ConversationTag
from ctxkit.admin import ReadOnlyAdmin


@admin.register(ConversationTag)
class ConversationTagAdmin(ReadOnlyAdmin):
    list_display = ["key", "value", "conversation"]
    list_select_related = ["conversation"]
    search_fields = ["key__exact", "value__exact"]
    search_help_text = "A whole key or value."
