"""The transcript page."""

from uuid import UUID

from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from conversations.models import Conversation


@permission_required("conversations.view_conversation", raise_exception=True)
def detail(request: HttpRequest, pk: UUID) -> HttpResponse:
    return render(
        request, "conversations/frame.html", {"conversation": get_object_or_404(Conversation, pk=pk)}
    )
