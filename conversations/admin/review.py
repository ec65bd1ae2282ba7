from django.contrib import admin

from conversations.models import Answer, Feedback, Flag, Note, Question, ReviewLabel, SavedFilter
from ctxkit.admin import LargeAdmin, ReadOnlyAdmin

OF_USER = "conversation__user_id__exact"


@admin.register(Flag)
class FlagAdmin(ReadOnlyAdmin):
    list_display = ["kind", "subject", "conversation", "created_at", "assignee", "resolved_at"]
    list_filter = ["kind", "created_at"]
    search_fields = ["subject", OF_USER]
    exclude = ["message", "exchange"]


@admin.register(Feedback)
class FeedbackAdmin(ReadOnlyAdmin):
    list_display = ["name", "score", "conversation", "created_at"]
    list_filter = ["created_at"]
    search_fields = ["name", "comment", OF_USER]
    exclude = ["message"]


@admin.register(Note)
class NoteAdmin(LargeAdmin):
    fields = ["conversation", "text", "author"]
    list_display = ["author", "conversation", "created_at"]
    list_filter = ["created_at"]
    search_fields = ["text", "author", OF_USER]
    raw_id_fields = ["conversation"]


@admin.register(ReviewLabel)
class ReviewLabelAdmin(ReadOnlyAdmin):
    list_display = ["text", "conversation", "author", "created_at"]
    list_filter = ["created_at"]
    search_fields = ["text", OF_USER]


@admin.register(SavedFilter)
class SavedFilterAdmin(ReadOnlyAdmin):
    list_display = ["name", "page", "owner", "is_shared"]
    list_filter = ["is_shared"]
    search_fields = ["name"]


@admin.register(Question)
class QuestionAdmin(ReadOnlyAdmin):
    list_display = ["text", "model", "author", "created_at"]
    list_filter = ["created_at"]
    search_fields = ["text"]


@admin.register(Answer)
class AnswerAdmin(ReadOnlyAdmin):
    list_display = ["question", "conversation", "verdict"]
    list_filter = ["verdict"]
    search_fields = ["reason", OF_USER]
    exclude = ["message"]
