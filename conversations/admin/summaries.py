"""Summaries, memory and facts in Django admin, under the same rules as on the Summary tab."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.forms import CharField, HiddenInput, ModelForm, ValidationError
from django.http import HttpRequest

from conversations.context import has_secret, mask
from conversations.models import Bookmark, Fact, FactCorrection, MemoryItem, Summary
from conversations.summaries import versions
from ctxkit.admin import ReadOnlyAdmin
from ctxkit.templatetags.kit import truncatechars

OF_CONVERSATION = ["conversation__user_id__exact", "conversation__session_id__exact"]


class ConflictCheckingForm(ModelForm[Any]):
    """Refuses once to overwrite a change that the editor has not seen, and keeps their text in the form."""

    seen = CharField(required=False, widget=HiddenInput)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["seen"] = self.instance.etag if self.instance.pk else ""

    def clean(self) -> dict[str, Any]:
        if seen := self.cleaned_data.get("seen"):
            versions.lock(self.instance.conversation)
            theirs = type(self.instance).objects.filter(pk=self.instance.pk).first()
            if theirs and theirs.etag != seen:
                self.data = {**dict(self.data.items()), "seen": theirs.etag}
                state = "is deleted" if getattr(theirs, "is_deleted", False) else f"reads “{theirs.text}”"
                raise ValidationError(
                    f"Somebody changed this meanwhile: it now {state}. Save again to replace that."
                )
        return self.cleaned_data


@admin.register(Summary)
class SummaryAdmin(admin.ModelAdmin[Summary]):
    list_display = ["conversation", "version", "source", "author", "beginning", "created_at"]
    list_filter = ["source", "created_at"]
    list_select_related = ["conversation"]
    search_fields = ["summary", "author", *OF_CONVERSATION]
    raw_id_fields = ["conversation"]
    show_full_result_count = False
    ordering = ["-created_at"]
    fields = ["conversation", "summary"]

    @admin.display(description="Summary")
    def beginning(self, summary: Summary) -> str:
        return truncatechars(summary.summary, 80)

    def get_readonly_fields(self, request: HttpRequest, obj: Summary | None = None) -> list[str]:
        return ["conversation"] if obj else []

    def save_model(self, request: HttpRequest, obj: Summary, form: ModelForm[Summary], change: bool) -> None:
        """Versions never change: saving one adds the text as the newest."""
        if change and not form.has_changed():
            return
        base = obj if change else versions.newest(obj.conversation)
        text = obj.summary.replace("\r\n", "\n")
        saved = versions.edit(obj.conversation, text, author=request.user.get_username(), base=base)
        obj.pk, obj.version = saved.pk, saved.version  # For the admin's log, message and redirect.
        if has_secret(text):
            messages.warning(request, versions.SECRET_WARNING)


@admin.register(MemoryItem)
class MemoryItemAdmin(admin.ModelAdmin[MemoryItem]):
    list_display = ["text", "kind", "conversation", "source", "edited_by", "is_deleted", "created_at"]
    list_filter = ["kind", "source", "is_deleted", ("ended_by", admin.EmptyFieldListFilter)]
    list_select_related = ["conversation"]
    search_fields = ["text", *OF_CONVERSATION]
    show_full_result_count = False
    fields = [
        "conversation",
        "message",
        "kind",
        "text",
        "is_deleted",
        "ended_by",
        "source",
        "edited_by",
        "seen",
    ]
    form = ConflictCheckingForm
    readonly_fields = ["conversation", "message", "ended_by", "source", "edited_by"]
    actions = ["discard"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: MemoryItem, form: ModelForm[Any], change: bool) -> None:
        stored = MemoryItem.objects.filter(pk=obj.pk)
        if {"kind", "text"} & set(form.changed_data):
            stored.get().edit(kind=obj.kind, text=mask(obj.text), author=request.user.get_username())
        stored.update(is_deleted=obj.is_deleted)

    @admin.action(description="Delete, and keep extraction from adding them again", permissions=["delete"])
    def discard(self, request: HttpRequest, queryset: QuerySet[MemoryItem]) -> None:
        queryset.update(is_deleted=True)


@admin.register(Fact)
class FactAdmin(admin.ModelAdmin[Fact]):
    list_display = ["text", "conversation", "author", "created_at"]
    list_filter = ["created_at"]
    list_select_related = ["conversation"]
    search_fields = ["text", "author", *OF_CONVERSATION]
    raw_id_fields = ["conversation"]
    show_full_result_count = False
    fields = ["conversation", "text", "seen"]
    form = ConflictCheckingForm

    def save_model(self, request: HttpRequest, obj: Fact, form: ModelForm[Fact], change: bool) -> None:
        obj.text, obj.author = mask(obj.text), request.user.get_username()
        obj.save()


@admin.register(FactCorrection)
class FactCorrectionAdmin(ReadOnlyAdmin):
    list_display = ["value", "corrected_value", "conversation", "author", "edited_at"]
    list_filter = ["edited_at"]
    list_select_related = ["conversation"]
    search_fields = ["value", "corrected_value", *OF_CONVERSATION]


@admin.register(Bookmark)
class BookmarkAdmin(ReadOnlyAdmin):
    list_display = ["conversation", "memory_up_to_message"]
    list_filter = [("memory_up_to_message", admin.EmptyFieldListFilter)]
    list_select_related = ["conversation", "memory_up_to_message"]
    search_fields = OF_CONVERSATION
