"""The transcript page."""

from bisect import bisect_left, bisect_right
from uuid import UUID

from django.contrib.auth.decorators import permission_required
from django.db.models import Exists
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from conversations import search
from conversations.models import Conversation, MemoryItem, Summary
from conversations.summaries import versions
from conversations.views.calls import render_side_calls
from conversations.views.forms import PositionForm
from conversations.views.growth import Growth
from conversations.views.jinja import render_chat
from conversations.views.pages import TranscriptPage
from conversations.views.parts import as_text

MEMORY_ITEMS = 8


class Matches:
    """The positions of the messages that match the query, with the matches before and after `at`."""

    def __init__(self, conversation: Conversation, query: str, at: int | None) -> None:
        found = search.messages_with(conversation, query).values_list("position", flat=True) if query else ()
        self.positions = sorted(set(found))
        self.at = at
        before = self.positions[: bisect_left(self.positions, at or 0)]
        after = self.positions[bisect_right(self.positions, at or 0) :]
        self.previous = before[-1] if before else None
        self.next = after[0] if after else None
        self.number = len(before) + 1 if at in self.positions else None


@permission_required("conversations.view_conversation", raise_exception=True)
def detail(request: HttpRequest, pk: UUID) -> HttpResponse:
    # Most conversations have neither, and asking here is cheaper than two queries that find nothing.
    conversations = Conversation.objects.annotate(
        has_summary=_has(Summary, pk), has_memory=_has(MemoryItem, pk)
    )
    conversation = get_object_or_404(conversations, pk=pk)
    form = PositionForm(request.GET)
    query, at = form.query, form.cleaned_data.get("at")
    matches = Matches(conversation, query, at)
    if turn := form.cleaned_data.get("turn"):
        messages = conversation.messages.current()
        return redirect(messages.filter(turn__gte=turn).first() or messages.last() or conversation)
    if charge := form.cleaned_data.get("charge"):
        if side_call := conversation.exchanges.filter(charge=charge, is_main=False).first():
            return redirect("conversations:call", pk, side_call.pk)
        return redirect(conversation.messages.filter(charge=charge).first() or conversation)
    if at is None and matches.positions:
        return redirect(conversation.url_at(matches.positions[0], query))
    page = TranscriptPage(conversation, at or 0)
    may_pin = request.user.has_perm("conversations.change_conversation")
    chat = render_chat(
        "transcript.jinja",
        page=page,
        query=query,
        at=at,
        transcript_url=request.path,
        may_pin=may_pin,
        may_see_costs=request.user.has_perm("costs.view_charge"),
    )
    context = {
        "conversation": conversation,
        "page": page,
        "chat": chat,
        "side_calls": "" if conversation.message_count else render_side_calls(conversation),
        "growth": Growth(conversation, page.messages if page.is_whole else None),
        "summary": versions.newest(conversation) if conversation.has_summary else None,  # type: ignore[attr-defined]
        "memory": _memory(conversation) if conversation.has_memory else [],  # type: ignore[attr-defined]
        "position_form": form,
        "query": query,
        "matches": matches,
        "may_pin": may_pin,
        "tools": [
            (tool.get("name") or tool.get("type"), tool.get("description", "")) for tool in conversation.tools
        ],
        "metadata": conversation.metadata and as_text(conversation.metadata),
    }
    return render(request, "conversations/transcript.html", context)


def _has(model: type[Summary | MemoryItem], conversation_id: UUID) -> Exists:
    return Exists(model.objects.filter(conversation=conversation_id))


def _memory(conversation: Conversation) -> list[MemoryItem]:
    items = conversation.memory.current().select_related(None)
    return sorted(items[:MEMORY_ITEMS], key=MemoryItem.by_kind)
