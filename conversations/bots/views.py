from dataclasses import replace
from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.core.paginator import Paginator
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from conversations.arrivals import reports as arrivals
from conversations.bots import old_format, refiling, reports
from conversations.bots.forms import AgentForm, AppForm, PeriodForm
from conversations.context import text_of
from conversations.models import Agent, App, Rollout
from conversations.models.prompts import PartTexts
from conversations.modes import rollouts
from ctxkit import locks
from ctxkit.errors import Refused

PAGE_SIZE = 100
RECENT_CALLS = 10

may_view = permission_required(["conversations.view_agent", "costs.view_charge"], raise_exception=True)
may_change = permission_required(
    ["conversations.change_agent", "conversations.change_conversation"], raise_exception=True
)


@may_view
def index(request: HttpRequest) -> HttpResponse:
    period = PeriodForm(request.GET)
    page = Paginator(reports.app_rows(period.selection), PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "apps/index.html", {"period": period, "page": page})


@may_view
def detail(request: HttpRequest, app: str) -> HttpResponse:
    _check_exists(app)
    period = PeriodForm(request.GET)
    report = reports.AppReport(replace(period.selection, app=app))
    page = Paginator(report.agent_ids, PAGE_SIZE).get_page(request.GET.get("page"))
    rows = report.rows(list(page))
    context = {
        "app": app,
        "arrived": arrivals.of_app(app),
        "lookalikes": list(arrivals.lookalikes_in(app).items()),
        "last_seen": arrivals.last_seen(app),
        "settings_form": AppForm(instance=App.named(app)),
        "period": period,
        "report": report,
        "old_conversations": old_format.conversations(app).count(),
        "page": page,
        "main_rows": [row for row in rows if row.role == Agent.Role.MAIN],
        "side_rows": [row for row in rows if row.role != Agent.Role.MAIN],
    }
    return render(request, "apps/detail.html", context)


@permission_required("conversations.change_app", raise_exception=True)
@require_POST
def configure(request: HttpRequest, app: str) -> HttpResponse:
    _check_exists(app)
    form = AppForm(request.POST)
    form.full_clean()  # A checkbox has no invalid value.
    try:
        with transaction.atomic():
            saved = App.configure(app, **form.cleaned_data)
            rollouts.check_content(Rollout.of(app))
    except Refused as refusal:
        messages.error(request, str(refusal))
        return redirect("apps:detail", app)
    messages.success(
        request, f"From now on, this app keeps {'usage only' if saved.usage_only else 'content'}."
    )
    return redirect(saved)


@may_view
def agent(request: HttpRequest, pk: int) -> HttpResponse:
    return _agent_page(request, AgentForm(get_object_or_404(Agent, pk=pk), None))


@require_POST
@may_change
def edit_agent(request: HttpRequest, pk: int) -> HttpResponse:
    with locks.holding(locks.AGENTS):
        form = AgentForm(get_object_or_404(Agent, pk=pk), request.POST)
        if form.is_valid():
            form.save(request.user.get_username())
            return redirect(form.agent)
    return _agent_page(request, form, status=400)


@permission_required(["conversations.view_agent", "conversations.view_conversation"], raise_exception=True)
def old_conversations(request: HttpRequest, app: str) -> HttpResponse:
    _check_exists(app)
    status = old_format.Status.of(app)
    examples, at_risk = status.examples(), status.at_risk()
    shown = {*(each.conversation_id for each in examples), *(each.pk for each in at_risk)}
    request.audit_subjects = shown  # type: ignore[attr-defined]
    context = {
        "app": app,
        "status": status,
        "remaining": old_format.conversations(app).count(),
        "examples": examples,
        "at_risk": at_risk,
    }
    return render(request, "apps/old.html", context)


@require_POST
@may_change
def refile_old_conversations(request: HttpRequest, app: str) -> HttpResponse:
    """Start a preview, or with a finished one's id, the real thing."""
    _check_exists(app)
    status = old_format.Status.of(app)
    try:
        if "preview" in request.POST:
            status.confirm(request.POST["preview"])
        else:
            status.start_preview()
    except Refused as error:
        messages.error(request, str(error))
    return redirect("apps:old", app)


def _check_exists(app: str) -> None:
    if not reports.exists(app):
        raise Http404("Nothing has been recorded for this app.")


def _agent_page(request: HttpRequest, form: AgentForm, status: int = 200) -> HttpResponse:
    agent = form.agent
    [row] = reports.AppReport(replace(PeriodForm({}).selection, app=agent.app)).rows([agent.pk])
    job = refiling.refile_agent.latest(agent.pk)
    context: dict[str, Any] = {"agent": agent, "app": agent.app, "row": row, "form": form, "job": job}
    if request.user.has_perm("conversations.view_conversation"):
        context["calls"] = calls = list(
            agent.exchanges.select_related("charge").order_by("-pk")[:RECENT_CALLS]
        )
        if calls:
            request.audit_subjects = [calls[0].conversation_id]  # type: ignore[attr-defined]
            head = calls[0].head(calls[0].read_fragments(), PartTexts())
            context["prompt"] = text_of(head.get("system") or "")
    return render(request, "apps/agent.html", context, status=status)
