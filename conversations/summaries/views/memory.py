"""Operators' changes to a conversation's memory."""

from uuid import UUID

from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_POST

from conversations.corrections import corrections_of, with_corrected_text
from conversations.models import Conversation, MemoryItem
from conversations.summaries import editing
from conversations.summaries.forms import MemoryForm
from conversations.summaries.memory import extraction
from conversations.summaries.views.tab import READ, back_to, offer_as_fact, render_tab, without_secrets


@permission_required([READ, "conversations.add_memoryitem"], raise_exception=True)
@require_POST
def extract(request: HttpRequest, pk: UUID) -> HttpResponse:
    extraction.extract.enqueue(get_object_or_404(Conversation, pk=pk).pk)
    return back_to(pk, "memory")


@permission_required([READ, "conversations.add_memoryitem"], raise_exception=True)
@require_POST
def cancel(request: HttpRequest, pk: UUID) -> HttpResponse:
    if job := extraction.extract.latest(get_object_or_404(Conversation, pk=pk).pk):
        job.cancel()
    return back_to(pk, "memory")


@permission_required([READ, "conversations.change_memoryitem"], raise_exception=True)
def edit(request: HttpRequest, pk: UUID, item: int) -> HttpResponse:
    conversation = get_object_or_404(Conversation, pk=pk)
    if request.method != "POST":
        shown = get_object_or_404(conversation.memory, pk=item, is_deleted=False)
        with_corrected_text([shown], corrections_of(conversation))
        form = MemoryForm(initial={"kind": shown.kind, "text": shown.corrected_text, "seen": shown.etag})
        return render_tab(request, conversation, editing=shown, item_form=form)
    edited, form = conversation.memory.filter(pk=item).first(), MemoryForm(request.POST)
    if edited is None:
        return offer_as_fact(request, conversation, request.POST.get("text", ""))
    if not form.is_valid():
        return render_tab(request, conversation, 400, editing=edited, item_form=form)
    draft = form.cleaned_data | {"text": without_secrets(request, form.cleaned_data["text"])}
    try:
        editing.edit_item(edited, author=request.user.get_username(), **draft)
    except editing.Conflict:
        form = MemoryForm(initial=draft | {"seen": edited.etag})
        return render_tab(request, conversation, 409, editing=edited, item_form=form, item_conflict=True)
    return back_to(pk, "memory")


@permission_required([READ, "conversations.delete_memoryitem"], raise_exception=True)
@require_POST
def delete(request: HttpRequest, pk: UUID, item: int) -> HttpResponse:
    deleted = get_object_or_404(MemoryItem, conversation=pk, pk=item)
    try:
        editing.delete_item(deleted, seen=request.POST.get("seen", ""))
    except editing.Conflict:
        messages.warning(
            request, f"Not deleted: {deleted.edited_by or 'somebody'} changed that item meanwhile."
        )
        return render_tab(request, deleted.conversation, 409)
    return back_to(pk, "memory")
