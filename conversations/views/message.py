"""One message: its own page, its attachments and its pin."""

from uuid import UUID

from django.contrib.auth.decorators import permission_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_POST

from conversations.models import Message
from conversations.views.attachments import Attachment, attached, without_data
from conversations.views.forms import PositionForm
from conversations.views.jinja import render_chat
from conversations.views.parts import DisplayMessage, as_text, fill_parts
from ctxkit.htmx import is_htmx


@permission_required("conversations.view_conversation", raise_exception=True)
def detail(request: HttpRequest, pk: UUID, message_id: UUID) -> HttpResponse:
    message = get_object_or_404(Message, conversation=pk, pk=message_id)
    [display] = fill_parts([DisplayMessage(message.role, message.body, message)])
    context = {
        "conversation": message.conversation,
        "message": message,
        "parts": render_chat(
            "message.jinja", display=display, query=PositionForm(request.GET).query, truncate=False
        ),
        "json": as_text({"role": message.role, "content": without_data(message.body)}),
    }
    return render(request, "conversations/message.html", context)


@permission_required("conversations.view_conversation", raise_exception=True)
@cache_control(private=True, no_store=True)  # Erasing a customer cannot reach into browsers' caches.
def attachment(request: HttpRequest, pk: UUID, message_id: UUID, number: int) -> HttpResponse:
    message = get_object_or_404(Message, conversation=pk, pk=message_id)
    for index, block in enumerate(attached(message.body)):
        if index == number:
            return Attachment(block, message, number).response()
    raise Http404("The message has no such attachment.")


@require_POST
@permission_required("conversations.change_conversation", raise_exception=True)
def pin(request: HttpRequest, pk: UUID, message_id: UUID) -> HttpResponse:
    message = get_object_or_404(Message.objects.current(), conversation=pk, pk=message_id)
    message.set_pinned(request.POST.get("pinned") == "true")
    if is_htmx(request):
        return HttpResponse(render_chat("pin.jinja", message=message, url=request.path))
    return redirect(message)
