"""Summarising many conversations: the estimate, then the run and its progress."""

import re

from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from conversations import claude
from conversations.models import Conversation
from conversations.summaries import estimates, rolling
from conversations.summaries.forms import MAX_BULK, BulkForm
from conversations.summaries.views.summary import WRITE
from conversations.summaries.views.tab import READ
from ctxkit.models import Job


@permission_required(WRITE, raise_exception=True)
@require_POST
def estimate(request: HttpRequest) -> HttpResponse:
    chosen = _chosen(request)
    if not chosen:
        return redirect("conversations:list")
    rows = [row for row in map(estimates.estimate, chosen) if row.messages]
    context = {
        "rows": rows,
        "skipped": len(chosen) - len(rows),
        "tokens": sum(row.tokens for row in rows),
        "cost_nanos": sum(row.cost_nanos or 0 for row in rows),
        "unpriced": sum(row.cost_nanos is None for row in rows),
        "is_paid": any(row.model for row in rows),
        "allowance": claude.allowance(),
    }
    return render(request, "summaries/estimate.html", context)


@permission_required(WRITE, raise_exception=True)
@require_POST
def start(request: HttpRequest) -> HttpResponse:
    chosen = _chosen(request)
    if not chosen:
        return redirect("conversations:list")
    request.audit_subjects = [conversation.pk for conversation in chosen]  # type: ignore[attr-defined]
    with transaction.atomic():
        queued = [rolling.request(conversation) for conversation in chosen]
    return redirect(reverse("summaries:progress", query={"jobs": "-".join(str(job.pk) for job in queued)}))


@permission_required(READ, raise_exception=True)
def progress(request: HttpRequest) -> HttpResponse:
    queued = _jobs(request)
    subjects = Conversation.objects.filter(pk__in=[job.subject for job in queued]).only("title", "session_id")
    by_id = {str(conversation.pk): conversation for conversation in subjects}
    rows = [(job, by_id[job.subject]) for job in queued if job.subject in by_id]
    context = {"rows": rows, "finished": sum(not job.is_active for job, _ in rows)}
    return render(request, "summaries/progress.html", context)


@permission_required(WRITE, raise_exception=True)
@require_POST
def cancel(request: HttpRequest) -> HttpResponse:
    with transaction.atomic():
        for job in _jobs(request):
            job.cancel()
    return redirect(reverse("summaries:progress", query=request.GET))


def _jobs(request: HttpRequest) -> list[Job]:
    ids = re.findall(r"[0-9]{1,18}", request.GET.get("jobs", ""))[:MAX_BULK]
    return list(Job.objects.filter(kind=rolling.roll.kind, pk__in=ids).order_by("pk"))


def _chosen(request: HttpRequest) -> list[Conversation]:
    form = BulkForm(request.POST)
    if form.is_valid():
        return list(form.cleaned_data["ids"])
    messages.error(request, str(form.errors["ids"][0]))
    return []
