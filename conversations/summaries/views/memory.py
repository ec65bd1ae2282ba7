"""Operators' changes to a conversation's memory and key facts."""

from uuid import UUID

from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from conversations.context import has_secret, mask
from conversations.models import Conversation, Fact, MemoryItem
from conversations.summaries.forms import FactForm, MemoryForm
from conversations.summaries.memory import extraction
from conversations.summaries.views.tab import READ, render_tab


@permission_required([READ, "conversations.add_memoryitem"], raise_exception=True)
@require_POST
def extract(request: HttpRequest, pk: UUID) -> HttpResponse:
    extraction.extract.enqueue(get_object_or_404(Conversation, pk=pk).pk)
    return _back(pk, "memory")


@permission_required([READ, "conversations.change_memoryitem"], raise_exception=True)
def edit(request: HttpRequest, pk: UUID, item: int) -> HttpResponse:
    edited = get_object_or_404(MemoryItem, conversation=pk, pk=item, is_deleted=False)
    form = MemoryForm(request.POST or None, initial={"kind": edited.kind, "text": edited.text})
    if not form.is_valid():
        return render_tab(
            request, edited.conversation, 400 if form.errors else 200, editing=edited, item_form=form
        )
    text = _without_secrets(request, form.cleaned_data["text"])
    edited.edit(kind=form.cleaned_data["kind"], text=text, author=request.user.get_username())
    return _back(pk, "memory")


@permission_required([READ, "conversations.delete_memoryitem"], raise_exception=True)
@require_POST
def delete(request: HttpRequest, pk: UUID, item: int) -> HttpResponse:
    get_object_or_404(MemoryItem, conversation=pk, pk=item).discard()
    return _back(pk, "memory")


@permission_required([READ, "conversations.add_fact"], raise_exception=True)
@require_POST
def add_fact(request: HttpRequest, pk: UUID) -> HttpResponse:
    conversation = get_object_or_404(Conversation, pk=pk)
    form = FactForm(request.POST, prefix="fact")
    if not form.is_valid():
        return render_tab(request, conversation, 400, fact_form=form)
    text = _without_secrets(request, form.cleaned_data["text"])
    if not conversation.facts.filter(text=text).exists():
        conversation.facts.create(text=text, author=request.user.get_username())
    return _back(pk, "facts")


@permission_required([READ, "conversations.delete_fact"], raise_exception=True)
@require_POST
def delete_fact(request: HttpRequest, pk: UUID, fact: int) -> HttpResponse:
    get_object_or_404(Fact, conversation=pk, pk=fact).delete()
    return _back(pk, "facts")


def _without_secrets(request: HttpRequest, text: str) -> str:
    if has_secret(text):
        messages.warning(request, "That held a password, key or card number, so it was saved with it masked.")
    return mask(text)


def _back(pk: UUID, section: str) -> HttpResponse:
    return redirect(reverse("summaries:index", args=[pk], fragment=section))
