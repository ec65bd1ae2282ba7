"""Write the audit log from the requests that pass, so that no view can forget to."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.deprecation import MiddlewareMixin

from conversations.models import Conversation, Upload
from conversations.signals import exported, import_undone
from ctxadmin import errors
from ctxadmin.access import keys
from ctxadmin.models import AuditEntry
from ctxadmin.models.audit import MAX_DETAIL_LENGTH
from ctxkit.inputs import MAX_ID_LENGTH

Action = AuditEntry.Action
COMMAND_LINE = "command line"

# Paging through a transcript, or a bot fetching its context on each turn, is logged once.
REPEAT_WINDOW = timedelta(minutes=10)

_LISTS = {
    "/conversations/",
    "/conversations/groups/",
    "/conversations/review/",
    "/api/v1/conversations",
    "/api/v1/conversation-groups",
}
_READS_BY_POST = {"POST /api/v1/conversations/*/context", "POST /api/v1/conversations/*/replay"}
_USER_MEMORY = re.compile(r"/users/\*/memory")
_UNLOGGED = re.compile(
    r"POST /(accounts/log(in|out)|admin/log(in|out)|privacy/erase)/|POST /api/v1/users/\*/erase"
)


@dataclass(frozen=True)
class Subject:
    user_id: str = ""
    conversation_id: UUID | None = None


def record(actor: str, action: Action, detail: str, subjects: Iterable[Subject] = (Subject(),)) -> None:
    detail = detail[:MAX_DETAIL_LENGTH]
    event = {"created_at": timezone.now(), "actor": actor, "action": action, "detail": detail}
    entries = [AuditEntry(**event, **vars(subject)) for subject in subjects]
    if action in (Action.READ, Action.LISTED) and len(entries) == 1 and _repeats(entries[0]):
        return
    AuditEntry.objects.bulk_create(entries, batch_size=1000)


@receiver(exported)
def _record_export(user_id: str, **signal: Any) -> None:
    record(COMMAND_LINE, Action.EXPORTED, "ctxadmin export_conversations", [Subject(user_id)])


@receiver(import_undone)
def _record_undoing(
    upload: Upload, actor: str, subjects: Iterable[tuple[str, UUID | None]], **signal: Any
) -> None:
    record(actor, Action.DELETED, f"Undoing import {upload.pk}", [Subject(*each) for each in subjects])


def _repeats(entry: AuditEntry) -> bool:
    same = {name: getattr(entry, name) for name in ("actor", "action", "user_id", "conversation_id")}
    return AuditEntry.objects.filter(**same, created_at__gt=timezone.now() - REPEAT_WINDOW).exists()


def actor_of(request: HttpRequest) -> str:
    if errors.is_api(request):
        key = request.auth  # type: ignore[attr-defined]
        return f"key {key.name} ({key.hint})"
    return request.user.get_username()


class AuditMiddleware(MiddlewareMixin):
    """A view whose URL does not name its conversations sets `request.audit_subjects` to their ids.

    One whose URL does not say what it changed calls `ctxkit.audit_notes.set_audit_note`.
    """

    def process_view(self, request: Any, view: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
        route = keys.route_of(request)
        # Django's admin denies access with a redirect, which looks like a saved form.
        is_denied = request.resolver_match.app_name == "admin" and not request.user.is_staff
        if not (route in keys.RECORDING or _UNLOGGED.fullmatch(route) or is_denied):
            # Looked up first, because the view may delete them.
            request.audited = route, _named_subjects(request, route, kwargs)

    def process_response(self, request: Any, response: HttpResponse) -> HttpResponse:
        # A form that is refused comes back inside its page.
        is_refused_form = response.status_code in (400, 409, 422) and not errors.is_api(request)
        if hasattr(request, "audited") and (response.status_code < 400 or is_refused_form):
            route, subjects = request.audited
            if hasattr(request, "audit_subjects"):
                subjects = _subjects(Conversation.objects.filter(pk__in=request.audit_subjects))
            if action := _action(request, response, route, subjects):
                record(actor_of(request), action, _detail(request, route), subjects or [Subject()])
        return response


def _action(
    request: HttpRequest, response: HttpResponse, route: str, subjects: list[Subject]
) -> Action | None:
    names_conversations = any(subject.conversation_id for subject in subjects)
    if response.get("Content-Disposition", "").startswith("attachment"):
        return Action.EXPORTED
    # An admin form that answers with a page, not a redirect, only showed errors or asked to confirm.
    is_admin_page = request.path_info.startswith("/admin/") and response.status_code == 200
    if request.path_info in _LISTS:
        return Action.LISTED
    if is_admin_page and _is_admin_list(request) and not names_conversations:
        return Action.LISTED
    is_unsaved = is_admin_page or response.status_code >= 400
    if request.method in ("GET", "HEAD") or route in _READS_BY_POST or is_unsaved:
        return Action.READ if names_conversations or _USER_MEMORY.search(route) else None
    if route.endswith("/delete/") or request.POST.get("action") == "delete_selected":
        return Action.DELETED
    return Action.CHANGED


def _detail(request: Any, route: str) -> str:
    """The path, without its query and its user id, since erasure could not find them there."""
    path = route if "user_id" in request.resolver_match.kwargs else f"{request.method} {request.path_info}"
    return f"{request.audit_note} ({path})" if hasattr(request, "audit_note") else path


def _named_subjects(request: HttpRequest, route: str, kwargs: dict[str, Any]) -> list[Subject]:
    with suppress(ValidationError, ValueError):  # The view will refuse such an id.
        if "/conversations/*" in route:
            return _subjects(Conversation.objects.filter(pk=kwargs.get("pk") or kwargs["id"]))
        if column := _admin_conversation_column(request):
            ids = [kwargs["object_id"]] if "object_id" in kwargs else request.POST.getlist("_selected_action")
            rows = _admin_model(request).objects.filter(pk__in=ids)
            return _subjects(Conversation.objects.filter(pk__in=rows.values(column)))
    if route.startswith("GET /privacy/"):
        return []  # Looking up an erased user must not write their id down again.
    user_id = kwargs.get("user_id") or request.GET.get("user_id") or request.GET.get("user")
    return [Subject(user_id[:MAX_ID_LENGTH])] if user_id else []


def _subjects(conversations: QuerySet[Conversation]) -> list[Subject]:
    return [Subject(*row) for row in conversations.values_list("user_id", "pk")]


def _admin_model(request: Any) -> Any:
    model_admin = getattr(request.resolver_match.func, "model_admin", None)
    return model_admin and model_admin.model


def _admin_conversation_column(request: HttpRequest) -> str | None:
    """On an admin page for conversations or their parts, the column that names the conversation."""
    model = _admin_model(request)
    if model is Conversation:
        return "pk"
    return "conversation" if hasattr(model, "conversation") else None


def _is_admin_list(request: Any) -> bool:
    is_list = request.resolver_match.view_name.endswith("_changelist")
    return is_list and bool(_admin_conversation_column(request))
