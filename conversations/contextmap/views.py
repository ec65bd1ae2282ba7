from typing import Any
from uuid import UUID

from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST

from conversations import claude
from conversations.contextmap.forms import VIEWS, MapForm
from conversations.contextmap.maps import ContextMap
from conversations.contextmap.panes import Pane, as_json
from conversations.models import Conversation
from conversations.policies.forms import AssignForm
from conversations.sources import source_of
from ctxkit import jobs
from ctxkit.errors import Refused

CALL_CLAUDE = "conversations.change_conversation"

may_read = permission_required("conversations.view_conversation", raise_exception=True)


@may_read
def index(request: HttpRequest, pk: UUID) -> HttpResponse:
    conversation, form = get_object_or_404(Conversation, pk=pk), MapForm(request.GET)
    view = form.given("view") or "chat"
    with source_of(conversation) as source:
        drawn = ContextMap(conversation, source, form)
        context = {
            "conversation": conversation,
            "form": form,
            "map": drawn,
            "panes": [] if drawn.is_empty else _panes(drawn, view),
            "view": view,
            "views": VIEWS,
            "assign": AssignForm(
                initial={"policy": conversation.policy_id},
                may_add=request.user.has_perm("conversations.change_policy"),
            ),
            "can_count": claude.available(conversation) and request.user.has_perm(CALL_CLAUDE),
        }
        return render(request, "contextmap/index.html", context)


@may_read
def download(request: HttpRequest, pk: UUID) -> HttpResponse:
    body = as_json(_request(request, get_object_or_404(Conversation, pk=pk)))
    headers = {"Content-Disposition": content_disposition_header(True, "request.json")}
    return HttpResponse(body, content_type="application/json", headers=headers)


@permission_required(CALL_CLAUDE, raise_exception=True)
@require_POST
def count(request: HttpRequest, pk: UUID) -> HttpResponse:
    conversation = get_object_or_404(Conversation, pk=pk)
    try:
        outcome: dict[str, object] = {"tokens": claude.count(conversation, _request(request, conversation))}
    except (Refused, jobs.Retry) as failure:
        outcome = {"failure": failure}
    return render(request, "contextmap/count.html", outcome)


def _panes(drawn: ContextMap, view: str) -> list[Pane]:
    one, other = drawn.opened, drawn.compared
    if other is None:
        return [Pane(one, view, find=drawn.find)]
    return [
        Pane(one, view, drawn.only_in(one, other), drawn.find),
        Pane(other, view, drawn.only_in(other, one), drawn.find),
    ]


def _request(request: HttpRequest, conversation: Conversation) -> dict[str, Any]:
    with source_of(conversation) as source:
        return ContextMap(conversation, source, MapForm(request.GET)).opened.request
