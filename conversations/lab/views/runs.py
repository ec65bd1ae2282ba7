"""Starting, cancelling and resuming a run, and acting on its result."""

from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from conversations.filters import ConversationFilter
from conversations.lab import candidates, runs, selection
from conversations.lab.forms import RunForm
from conversations.models import LabCandidate, LabRun
from ctxkit.errors import Refused

may_run = permission_required(
    ["conversations.view_conversation", "conversations.add_labrun"], raise_exception=True
)


@may_run
def new(request: HttpRequest) -> HttpResponse:
    is_post = request.method == "POST"
    chosen = ConversationFilter(request.POST if is_post else request.GET)
    form = RunForm(request.POST if is_post else None)
    if form.is_valid() and chosen.is_valid():
        try:
            return redirect(_start(chosen, form, request.user.get_username()))
        except Refused as refusal:
            form.add_error(None, str(refusal))
    context = {"form": form, "filters": chosen.form, "matches": runs.replayable(chosen.qs).count()}
    return render(request, "lab/new.html", context)


@transaction.atomic
def _start(chosen: ConversationFilter, form: RunForm, author: str) -> LabRun:
    limit, described = form.cleaned_data["limit"], selection.describe(chosen)
    run = runs.create(
        chosen.qs,
        form.chosen(),
        server_edits=form.chosen_server_edits(),
        limit=limit,
        selection=described,
        author=author,
    )
    runs.queue(run)
    return run


@permission_required("conversations.view_conversation", raise_exception=True)
def progress(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(LabRun, pk=pk)
    if run.state != LabRun.State.RUNNING:
        return HttpResponseClientRefresh()
    return render(request, "lab/progress.html", {"run": run})


@may_run
@require_POST
def cancel(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(LabRun, pk=pk)
    runs.cancel(run)
    return redirect(run)


@may_run
@require_POST
def resume(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(LabRun, pk=pk)
    runs.queue(run)
    return redirect(run)


@permission_required("conversations.delete_labrun", raise_exception=True)
@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    get_object_or_404(LabRun, pk=pk).delete()
    messages.success(request, f"Run {pk} is deleted.")
    return redirect("lab:index")


@permission_required("conversations.change_policy", raise_exception=True)
@require_POST
def make_default(request: HttpRequest, pk: int) -> HttpResponse:
    candidate = get_object_or_404(LabCandidate, pk=pk)
    try:
        policy = candidates.make_default(candidate)
    except Refused as refusal:
        messages.error(request, str(refusal))
        return redirect(candidate.run)
    messages.success(
        request, f"“{policy}” is now the default policy. Bots get it with the next context they fetch."
    )
    return redirect(candidate.run)
