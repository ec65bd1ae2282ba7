"""Conversations, messages and calls in Django admin. Every edit goes through `recording`."""

from itertools import groupby
from operator import itemgetter
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.admin.widgets import AdminTextareaWidget
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html
from django.utils.text import Truncator

from conversations import deletion, search
from conversations.filters import FLAGS, flagged, values_in_use
from conversations.formats.records import MessageIn
from conversations.models import Conversation, Exchange, Fragment, Message
from conversations.models.conversation import NEWEST_FIRST
from conversations.recording import editing, redacting, writer
from ctxkit import inputs
from ctxkit.admin import LargeAdmin, ReadOnlyAdmin
from ctxkit.errors import Refused
from ctxkit.templatetags.kit import usd

MOST_FOUND = 500


class InUseFilter(admin.AllValuesFieldListFilter):
    def __init__(self, field: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(field, *args, **kwargs)
        self.lookup_choices = [value for value, _ in values_in_use(field.name) if value]  # type: ignore[assignment]


class FlagFilter(admin.SimpleListFilter):
    title = parameter_name = "flag"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return list(FLAGS.items())

    def queryset(self, request: HttpRequest, queryset: QuerySet[Conversation]) -> QuerySet[Conversation]:
        flag = self.value() or ""
        return flagged(queryset, flag) if flag in FLAGS else queryset


class StorableForm(forms.ModelForm[Any]):
    def clean(self) -> dict[str, Any]:
        for name, value in list(self.cleaned_data.items()):
            try:
                self.cleaned_data[name] = inputs.clean(value)
            except Refused as refusal:
                self.add_error(name, str(refusal))
        super().clean()
        return self.cleaned_data

    def objects_in(self, name: str) -> list[dict[str, Any]]:
        value = self.cleaned_data[name] or []
        if not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
            raise forms.ValidationError("Give a JSON list of objects.")
        return value

    def clean_metadata(self) -> dict[str, Any]:
        value = self.cleaned_data["metadata"] or {}
        if not isinstance(value, dict):
            raise forms.ValidationError("Give a JSON object.")
        return value


class ConversationForm(StorableForm):
    """The prompt and the tools may be those of a recorded call, so they are no plain columns."""

    system_prompt = forms.CharField(widget=AdminTextareaWidget, required=False, strip=False)
    tools = forms.JSONField(widget=AdminTextareaWidget, required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial.update(system_prompt=self.instance.system_prompt, tools=self.instance.tools)

    def clean_system_prompt(self) -> str:
        return str(self.cleaned_data["system_prompt"]).replace("\r\n", "\n")

    def clean_tools(self) -> list[dict[str, Any]]:
        return self.objects_in("tools")


class MessageForm(StorableForm):
    def clean_conversation(self) -> Conversation:
        conversation: Conversation = self.cleaned_data["conversation"]
        if conversation.keeps_usage_only:
            raise forms.ValidationError("Its app keeps usage only, so it takes no messages.")
        return conversation

    def clean_content_blocks(self) -> list[dict[str, Any]]:
        return self.objects_in("content_blocks")

    def clean_content(self) -> str:
        return str(self.cleaned_data["content"]).replace("\r\n", "\n")


class DeletingAdmin(LargeAdmin):
    """Deletes one row as it deletes many."""

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        self.delete_queryset(request, self.model.objects.filter(pk=obj.pk))


@admin.register(Conversation)
class ConversationAdmin(DeletingAdmin):
    form = ConversationForm
    list_display = [
        "__str__",
        "user_id",
        "app",
        "model",
        "message_count",
        "cost",
        "last_updated",
        "is_archived",
    ]
    list_filter = [FlagFilter, "is_archived", ("app", InUseFilter), ("model", InUseFilter), "last_updated"]
    search_fields = ["title"]
    search_help_text = "Any part of a message, the title, the user id or the session id."
    ordering = (*NEWEST_FIRST,)
    sortable_by = ["message_count", "last_updated"]
    exclude = ["own_system_prompt", "own_tools"]
    readonly_fields = ["transcript", "token_count", "cost", "created_at", "last_updated", "is_sample"]

    @admin.display(description="Cost")
    def cost(self, conversation: Conversation) -> str:
        return usd(conversation.cost_nanos)

    @admin.display(description="Messages")
    def transcript(self, conversation: Conversation) -> str:
        url = reverse("admin:conversations_message_changelist", query={"conversation": str(conversation.pk)})
        return format_html('<a href="{}">{} messages</a>', url, conversation.message_count)

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> tuple[Any, bool]:
        query = search_term.strip()[: search.MAX_QUERY_LENGTH]
        return (search.matching(queryset, query) if query else queryset), False

    def save_model(self, request: HttpRequest, obj: Conversation, form: Any, change: bool) -> None:
        changed = [name for name in form.changed_data if name not in ("system_prompt", "tools")]
        for name in ("system_prompt", "tools"):
            if form.cleaned_data[name] != getattr(obj, name):
                setattr(obj, name, form.cleaned_data[name])
                changed += [f"own_{name}", "prompt"]
        if "model" in changed:
            obj.is_model_assumed = False
            changed.append("is_model_assumed")
        editing.relabel(obj, changed if change else None)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Conversation]) -> None:
        """After the admin's own transaction, which would hold up every writer for a large conversation."""
        chosen = Conversation.objects.filter(pk__in=list(queryset.values_list("pk", flat=True)))
        transaction.on_commit(lambda: deletion.delete_conversations(chosen))

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> tuple[Any, Any, Any, Any]:
        """Counts, where Django would load and list every message. Charges are kept."""
        chosen = list(objs)
        counts = {"conversations": len(chosen), "messages": sum(each.message_count for each in chosen)}
        return [str(each) for each in chosen], counts, set(), []


@admin.register(Message)
class MessageAdmin(DeletingAdmin):
    form = MessageForm
    list_display = ["beginning", "role", "conversation", "position", "tokens", "created_at", "pinned"]
    list_filter = ["role", "pinned", "superseded"]
    list_select_related = ["conversation"]
    search_fields = ["content"]
    search_help_text = f"Any part of a message. The first {MOST_FOUND} that are found are shown."
    ordering = ["conversation_id", "position", "pk"]
    sortable_by = ()
    raw_id_fields = ["conversation"]

    @admin.display(description="Message")
    def beginning(self, message: Message) -> str:
        return Truncator(message.content[:200]).chars(80) or "No text"

    def get_fields(self, request: HttpRequest, obj: Message | None = None) -> Any:
        said = "content" if obj is None or obj.content_blocks is None else "content_blocks"
        return [
            "conversation",
            "role",
            said,
            "pinned",
            "metadata",
            *self.get_readonly_fields(request, obj)[1:],
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Message | None = None) -> list[str]:
        counted = ["position", "turn", "tokens", "model_used", "charge", "created_at", "superseded"]
        return ["conversation", *counted] if obj else []

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> tuple[Any, bool]:
        query = search_term.strip()[: search.MAX_QUERY_LENGTH]
        return (queryset & search.some_messages(query, MOST_FOUND) if query else queryset), False

    def save_model(self, request: HttpRequest, obj: Message, form: Any, change: bool) -> None:
        if change:
            redacting.edit(obj)
        else:
            [added] = writer.append(
                obj.conversation_id, [MessageIn.model_validate(form.cleaned_data)]
            ).messages
            assert added
            obj.pk, obj.position = added.pk, added.position  # For the admin's log and redirect.

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Message]) -> None:
        chosen = list(queryset.order_by("conversation_id").values_list("conversation_id", "pk"))
        for conversation_id, rows in groupby(chosen, itemgetter(0)):
            redacting.delete(conversation_id, [pk for _, pk in rows])

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> tuple[Any, Any, Any, Any]:
        """What was made of a message goes with it, and needs no permission of its own."""
        chosen = list(objs)
        return [str(each) for each in chosen], {"messages": len(chosen)}, set(), []


@admin.register(Exchange)
class ExchangeAdmin(DeletingAdmin, ReadOnlyAdmin):
    list_display = [
        "created_at",
        "conversation",
        "is_main",
        "model",
        "held_count",
        "stop_reason",
        "latency_ms",
        "error",
    ]
    list_filter = [("error", admin.EmptyFieldListFilter), ("forgot", admin.EmptyFieldListFilter)]
    list_select_related = ["conversation"]
    search_fields = ["conversation__user_id__exact", "conversation__session_id__exact"]
    exclude = ["last", "reply", "agent"]

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Exchange]) -> None:
        editing.delete_calls(queryset)

    def view_on_site(self, exchange: Exchange) -> str:
        return Exchange.objects.placed().get(pk=exchange.pk).get_absolute_url()


@admin.register(Fragment)
class FragmentAdmin(ReadOnlyAdmin):
    list_display = ["id", "conversation", "beginning"]
    list_select_related = ["conversation"]
    search_fields = ["conversation__user_id__exact", "conversation__session_id__exact"]

    @admin.display(description="Value")
    def beginning(self, fragment: Fragment) -> str:
        return Truncator(str(fragment.value)[:200]).chars(100)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False  # Recorded requests are put together from them.
