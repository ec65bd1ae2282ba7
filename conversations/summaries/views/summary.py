"""Reading, writing, editing and restoring a conversation's summary."""

from uuid import UUID

from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from conversations.context import has_secret
from conversations.corrections import corrected_summary, corrections_of
from conversations.models import Conversation, Summary
from conversations.summaries import diffs, review, rolling, versions
from conversations.summaries.forms import SummaryForm
from conversations.summaries.views.tab import READ, render_tab

WRITE = [READ, "conversations.add_summary"]


@permission_required(READ, raise_exception=True)
def index(request: HttpRequest, pk: UUID) -> HttpResponse:
    return render_tab(request, get_object_or_404(Conversation, pk=pk))


@permission_required(WRITE, raise_exception=True)
@require_POST
def roll(request: HttpRequest, pk: UUID) -> HttpResponse:
    rolling.request(get_object_or_404(Conversation, pk=pk), afresh="afresh" in request.POST)
    return redirect("summaries:index", pk)


@permission_required(WRITE, raise_exception=True)
@require_POST
def cancel(request: HttpRequest, pk: UUID) -> HttpResponse:
    if job := rolling.roll.latest(get_object_or_404(Conversation, pk=pk).pk):
        job.cancel()
    return redirect("summaries:index", pk)


@permission_required(WRITE, raise_exception=True)
def edit(request: HttpRequest, pk: UUID) -> HttpResponse:
    conversation = get_object_or_404(Conversation, pk=pk)
    if request.method != "POST":
        return render_tab(request, conversation, form=_editor(conversation, "lost" in request.GET))
    form = SummaryForm(request.POST)
    if not form.is_valid():
        return render_tab(request, conversation, 400, form=form)
    text, seen = form.cleaned_data["summary"], form.cleaned_data["seen"]
    base = conversation.summaries.filter(version=form.cleaned_data["based_on"]).first()
    shown = base and corrected_summary(base, corrections_of(conversation)).text
    if base and text in (base.summary, shown) and base == versions.newest(conversation):
        messages.info(request, "Nothing was changed.")
        return redirect("summaries:index", pk)
    try:
        saved = versions.edit(conversation, text, author=request.user.get_username(), base=base, seen=seen)
    except versions.Conflict as conflict:
        theirs = conflict.theirs
        form = SummaryForm(initial=form.cleaned_data | {"seen": theirs.version})
        changes = diffs.diff(base.summary if base else "", theirs.summary)
        return render_tab(request, conversation, 409, form=form, theirs=theirs, changes=changes)
    return _saved(request, saved, f"Saved as version {saved.version}.")


@permission_required(READ, raise_exception=True)
def version(request: HttpRequest, pk: UUID, version: int) -> HttpResponse:
    conversation = get_object_or_404(Conversation, pk=pk)
    history = conversation.summaries.newest_first()
    shown = get_object_or_404(history, version=version)
    before = history.filter(version__lt=version).first()
    context = {
        "conversation": conversation,
        "review": review.reviews(conversation, [shown])[0],
        "before": before,
        "after": history.filter(version__gt=version).last(),
        "changes": diffs.diff((before or shown).summary, shown.summary),
    }
    return render(request, "summaries/version.html", context)


@permission_required(WRITE, raise_exception=True)
@require_POST
def restore(request: HttpRequest, pk: UUID, version: int) -> HttpResponse:
    old = get_object_or_404(Summary, conversation=pk, version=version)
    saved = versions.restore(old, author=request.user.get_username())
    return _saved(request, saved, f"Restored version {version} as version {saved.version}.")


def _editor(conversation: Conversation, with_lost_facts: bool) -> SummaryForm:
    base = versions.newest(conversation)
    if base is None:
        return SummaryForm(initial={"seen": 0})
    [checked] = review.reviews(conversation, [base])
    lost = checked.lost_facts if with_lost_facts else []
    text = "\n".join([checked.text, *(f"- {fact.text}" for fact in lost)])
    return SummaryForm(initial={"summary": text, "based_on": base.version, "seen": base.version})


def _saved(request: HttpRequest, saved: Summary, notice: str) -> HttpResponse:
    messages.success(request, notice)
    if has_secret(saved.summary):
        messages.warning(request, versions.SECRET_WARNING)
    return redirect("summaries:index", saved.conversation_id)
