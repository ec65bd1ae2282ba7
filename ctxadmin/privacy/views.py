"""The audit log, and erasing a user."""

from itertools import chain
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from conversations.models import Conversation
from ctxadmin.access import audit
from ctxadmin.models import AuditEntry
from ctxadmin.privacy import erasure
from ctxadmin.privacy.forms import ErasureForm, LogFilter
from ctxkit.errors import Refused
from ctxkit.paging import Page, page_of
from ctxkit.spreadsheet import csv_response

PAGE_SIZE = 50
SUGGESTIONS = 8
COLUMNS = ["created_at", "actor", "action", "user_id", "conversation_id", "detail"]


@permission_required("ctxadmin.view_auditentry", raise_exception=True)
def index(request: HttpRequest) -> HttpResponse:
    form = LogFilter(request.GET)
    try:
        page, problem = page_of(form.entries(), request.GET.get("cursor"), PAGE_SIZE), ""
    except Refused as refusal:
        page, problem = Page([], None), str(refusal)
    named = Conversation.objects.filter(pk__in=[entry.conversation_id for entry in page.items])
    context = {
        "form": form,
        "page": page,
        "problem": problem,
        "existing": set(named.values_list("pk", flat=True)),
        "retention_days": settings.RETENTION_DAYS,
    }
    user_id = form.cleaned_data.get("user")
    return render(request, "privacy/index.html", context | (_user_context(user_id) if user_id else {}))


@permission_required("ctxadmin.view_auditentry", raise_exception=True)
def download(request: HttpRequest) -> StreamingHttpResponse:
    rows = LogFilter(request.GET).entries().values_list(*COLUMNS).iterator()
    return csv_response("audit-log.csv", chain([COLUMNS], rows))


@permission_required("ctxadmin.erase_user", raise_exception=True)
@require_POST
def erase(request: HttpRequest) -> HttpResponse:
    form = ErasureForm(request.POST)
    is_confirmed = form.is_valid()
    user_id = form.cleaned_data.get("user", "")
    try:
        if not is_confirmed:
            raise Refused("Nothing was erased. Tick the box to confirm.")
        erasure.erase(user_id, actor=audit.actor_of(request), how="The Privacy page")
        messages.success(request, "The user is erased. Their spend is kept under an anonymous id.")
    except Refused as refusal:
        messages.error(request, str(refusal))
    return redirect(reverse("privacy", query={"user": user_id}))


def _user_context(user_id: str) -> dict[str, Any]:
    log = AuditEntry.objects.about(user_id)
    stored = erasure.stored_data(user_id)
    erased = log.filter(action=AuditEntry.Action.ERASED).order_by("id").last()
    similar_ids = Conversation.objects.filter(user_id__icontains=user_id.strip()).exclude(user_id=user_id)
    return {
        "user_id": user_id,
        "stored": stored,
        "erased": erased,
        "similar_ids": []
        if stored or erased
        else similar_ids.values_list("user_id", flat=True).distinct()[:SUGGESTIONS],
        "readers": log.readers(),
        "erasure_form": ErasureForm(initial={"user": user_id}),
    }
