"""Operators' own facts, and their corrections of the key facts that were found."""

from uuid import UUID

from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_POST

from conversations.context.facts import first_mention
from conversations.models import Conversation, Fact
from conversations.sources import history_of
from conversations.summaries import editing
from conversations.summaries.forms import CorrectionForm, FactEditForm, FactForm
from conversations.summaries.views.tab import READ, back_to, offer_as_fact, render_tab, without_secrets


@permission_required([READ, "conversations.add_fact"], raise_exception=True)
@require_POST
def add(request: HttpRequest, pk: UUID) -> HttpResponse:
    conversation = get_object_or_404(Conversation, pk=pk)
    form = FactForm(request.POST, prefix="fact")
    if not form.is_valid():
        return render_tab(request, conversation, 400, fact_form=form)
    text = without_secrets(request, form.cleaned_data["text"])
    editing.add_fact(conversation, text, author=request.user.get_username())
    return back_to(pk, "facts")


@permission_required([READ, "conversations.change_fact"], raise_exception=True)
@require_POST
def edit(request: HttpRequest, pk: UUID, fact: int) -> HttpResponse:
    conversation = get_object_or_404(Conversation, pk=pk)
    edited, form = conversation.facts.filter(pk=fact).first(), FactEditForm(request.POST)
    if edited is None:
        return offer_as_fact(request, conversation, request.POST.get("text", ""))
    if not form.is_valid():
        return render_tab(request, conversation, 400, open_fact=fact, draft=form)
    text = without_secrets(request, form.cleaned_data["text"])
    try:
        editing.edit_fact(edited, text, author=request.user.get_username(), seen=form.cleaned_data["seen"])
    except editing.Conflict:
        if not conversation.facts.filter(pk=fact).exists():
            return offer_as_fact(request, conversation, text)
        return render_tab(request, conversation, 409, open_fact=fact, draft=form)
    return back_to(pk, "facts")


@permission_required([READ, "conversations.delete_fact"], raise_exception=True)
@require_POST
def delete(request: HttpRequest, pk: UUID, fact: int) -> HttpResponse:
    deleted = get_object_or_404(Fact, conversation=pk, pk=fact)
    try:
        editing.delete_fact(deleted, seen=request.POST.get("seen", ""))
    except editing.Conflict:
        messages.warning(request, f"Not removed: {deleted.author or 'somebody'} changed that fact meanwhile.")
        return render_tab(request, deleted.conversation, 409)
    return back_to(pk, "facts")


@permission_required([READ, "conversations.change_factcorrection"], raise_exception=True)
@require_POST
def correct(request: HttpRequest, pk: UUID) -> HttpResponse:
    conversation, form = get_object_or_404(Conversation, pk=pk), CorrectionForm(request.POST)
    value = request.POST.get("value", "")
    if not _is_key_fact(conversation, value):
        return offer_as_fact(request, conversation, request.POST.get("text", ""))
    if not form.is_valid():
        return render_tab(request, conversation, 400, open_value=value, draft=form)
    corrected, seen = without_secrets(request, form.corrected_value()), form.cleaned_data["seen"]
    try:
        editing.correct_fact(conversation, value, corrected, author=request.user.get_username(), seen=seen)
    except editing.Conflict:
        return render_tab(request, conversation, 409, open_value=value, draft=form)
    return back_to(pk, "facts")


def _is_key_fact(conversation: Conversation, value: str) -> bool:
    with history_of(conversation) as history:
        if first_mention(history, value):
            return True
    return any(row.value == value for row in conversation.fact_corrections.all())
