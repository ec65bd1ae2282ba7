"""A conversation's Probes tab."""

from uuid import UUID

from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from conversations import claude
from conversations.lab import probes
from conversations.lab.forms import ProbeForm, SetupForm
from conversations.models import Conversation, Probe, ProbeAnswer
from ctxkit.errors import Refused

may_probe = permission_required(
    ["conversations.view_conversation", "conversations.change_probe"], raise_exception=True
)


@permission_required("conversations.view_conversation", raise_exception=True)
def index(request: HttpRequest, pk: UUID) -> HttpResponse:
    return _show(request, get_object_or_404(Conversation, pk=pk), ProbeForm())


def _show(request: HttpRequest, conversation: Conversation, form: ProbeForm) -> HttpResponse:
    setup = SetupForm(request.GET)
    policies = probes.setups(conversation, **setup.cleaned_data if setup.is_valid() else {})
    rows = probes.table(conversation, policies)
    answers = ProbeAnswer.objects.filter(probe__conversation=conversation).select_related("probe", "charge")
    missing_price = claude.available(conversation) and claude.missing_price(conversation.model)
    context = {
        "conversation": conversation,
        "form": form,
        "setup": setup,
        "policies": policies,
        "rows": rows,
        "answers": answers.order_by("probe", "pk"),
        "can_ask": claude.available(conversation) and not missing_price,
        "why_not": claude.SAMPLE if conversation.is_sample else claude.NO_KEY,
        "missing_price": missing_price,
        "estimate": probes.estimate(conversation.model, probes.askable(rows)),
        "job": probes.ask_claude.latest(conversation.pk),
    }
    return render(request, "lab/probes.html", context)


@may_probe
def save(request: HttpRequest, pk: UUID, probe_pk: int | None = None) -> HttpResponse:
    conversation = get_object_or_404(Conversation, pk=pk)
    probe = (
        get_object_or_404(conversation.probes, pk=probe_pk) if probe_pk else Probe(conversation=conversation)
    )
    form = ProbeForm(request.POST if request.method == "POST" else None, instance=probe)
    if not form.is_valid():
        return _show(request, conversation, form)
    form.save()
    return _back(request, pk)


@may_probe
@require_POST
def delete(request: HttpRequest, pk: UUID, probe_pk: int) -> HttpResponse:
    get_object_or_404(Probe, pk=probe_pk, conversation=pk).delete()
    return _back(request, pk)


@may_probe
@require_POST
def ask(request: HttpRequest, pk: UUID) -> HttpResponse:
    conversation = get_object_or_404(Conversation, pk=pk)
    setup = SetupForm(request.GET)
    try:
        if setup.is_valid():
            probes.queue(conversation, setup.cleaned_data)
    except Refused as refusal:
        messages.error(request, str(refusal))
    return _back(request, pk)


@may_probe
@require_POST
def cancel(request: HttpRequest, pk: UUID) -> HttpResponse:
    if job := probes.ask_claude.latest(get_object_or_404(Conversation, pk=pk).pk):
        job.cancel()
    return _back(request, pk)


def _back(request: HttpRequest, pk: UUID) -> HttpResponse:
    return redirect(reverse("lab:probes", args=[pk], query=request.GET))
