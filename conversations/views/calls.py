"""One model call: its request and its reply, as a chat."""

from uuid import UUID

from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from conversations.context import text_of
from conversations.models import Exchange
from ctxkit.htmx import is_htmx

SHOWN_MESSAGES = 12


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
