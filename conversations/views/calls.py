"""A conversation's side calls as a list, and one call's request and reply as a chat."""

from uuid import UUID

from django.contrib.auth.decorators import permission_required
from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from conversations.context import text_of
from conversations.models import Conversation, Exchange
from conversations.views import side_calls
from conversations.views.jinja import render_chat
from ctxkit.htmx import is_htmx

SHOWN_MESSAGES = 12
PAGE_SIZE = 100


@permission_required("conversations.view_conversation", raise_exception=True)
def index(request: HttpRequest, pk: UUID) -> HttpResponse:
    conversation = get_object_or_404(Conversation, pk=pk)
    try:
        first = conversation.exchanges.get(pk=request.GET["from"]) if "from" in request.GET else None
    except (ValueError, Exchange.DoesNotExist):
        raise Http404("This conversation has no such call.") from None
    context = {"conversation": conversation, "side_calls": render_side_calls(conversation, first)}
    return render(request, "conversations/side_calls.html", context)


def render_side_calls(conversation: Conversation, first: Exchange | None = None) -> str:
    """A page of them, or nothing if there are none."""
    rows = side_calls.of(conversation.pk)
    if first:
        rows = rows.filter(
            Q(created_at__gt=first.created_at) | Q(created_at=first.created_at, pk__gte=first.pk)
        )
    if not (calls := list(side_calls.read(rows[: PAGE_SIZE + 1]))):
        return ""
    groups, following = side_calls.grouped(calls[:PAGE_SIZE]), calls[-1].pk if calls[PAGE_SIZE:] else None
    return render_chat("side_call_list.jinja", conversation=conversation, groups=groups, following=following)


@permission_required("conversations.view_conversation", raise_exception=True)
def detail(request: HttpRequest, pk: UUID, exchange_id: int) -> HttpResponse:
    calls = Exchange.objects.select_related("conversation", "agent", "charge", "reply").placed()
    call = get_object_or_404(calls, conversation=pk, pk=exchange_id)
    sent = call.request()
    messages = sent["messages"]
    replies = (at for at, each in enumerate(messages) if each["role"] == "assistant")
    # It starts at a reply, so that no tool result is shown without its call.
    start = next((at for at in replies if 0 < len(messages) - SHOWN_MESSAGES <= at), 0)
    if call.reply:
        reply = {"role": call.reply.role, "content": call.reply.body}
    else:
        reply = call.read_fragments().get(call.extra.get("side_reply", 0), {})
    context = {
        "conversation": call.conversation,
        "call": call,
        "prompt": text_of(sent.get("system") or ""),
        "earlier": 0 if "all" in request.GET else start,
        "sent": messages if "all" in request.GET else messages[start:],
        "reply": [reply] if reply else [],
    }
    template = "call_chat.html" if is_htmx(request) else "call.html"
    return render(request, f"conversations/{template}", context)
