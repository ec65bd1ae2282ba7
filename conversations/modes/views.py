"""The forms that change an app's gateway mode. Each leads back to the app's page."""

from collections.abc import Callable
from functools import partial

from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from conversations.bots import reports
from conversations.lab import candidates
from conversations.models import LabCandidate, Rollout
from conversations.modes import rollouts
from conversations.modes.forms import ModeForm, RollbackForm
from ctxkit.audit_notes import set_audit_note
from ctxkit.errors import Refused

may_change = permission_required("conversations.change_app", raise_exception=True)


@may_change
@require_POST
def change(request: HttpRequest, app: str) -> HttpResponse:
    def apply(author: str) -> Rollout:
        if not (form := ModeForm(request.POST)).is_valid():
            raise Refused(
                " ".join(f"{form[name].label}: {errors[0]}" for name, errors in form.errors.items())
            )
        return rollouts.change(app, form.treatment, form.cleaned_data["share"], author=author)

    return _answer(request, app, apply)


@may_change
@require_POST
def roll_back(request: HttpRequest, app: str) -> HttpResponse:
    form = RollbackForm(request.POST)
    shown = form.cleaned_data["rollout"] if form.is_valid() else 0
    return _answer(request, app, partial(rollouts.roll_back, app, shown))


@permission_required(["conversations.change_app", "conversations.change_policy"], raise_exception=True)
@require_POST
def try_candidate(request: HttpRequest, pk: int) -> HttpResponse:
    candidate, app = get_object_or_404(LabCandidate, pk=pk), request.POST.get("app", "")
    if app not in rollouts.apps_in(candidate.run):
        messages.error(request, "Choose one of the apps whose conversations this run replayed.")
        return redirect(candidate.run)
    return _answer(
        request, app, lambda author: rollouts.start_trial(app, candidates.saved(candidate), author)
    )


def _answer(request: HttpRequest, app: str, apply: Callable[..., Rollout]) -> HttpResponse:
    if not reports.exists(app):
        raise Http404("Nothing has been recorded for this app.")
    try:
        with transaction.atomic():
            rollout = apply(author=request.user.get_username())
    except Refused as refusal:
        set_audit_note(request, "Refused")
        messages.error(request, str(refusal))
    else:
        set_audit_note(request, f"{app}: {rollout}")
        messages.success(request, f"Within 5 seconds, the gateway's mode is {rollout}.")
    return redirect("apps:detail", app)
