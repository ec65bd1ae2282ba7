from dataclasses import replace

from django.contrib.auth.decorators import permission_required
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from conversations.bots import reports
from conversations.bots.forms import PeriodForm
from conversations.context import text_of
from conversations.models import Agent
from conversations.models.prompts import PartTexts

PAGE_SIZE = 100
RECENT_CALLS = 10

may_view = permission_required(["conversations.view_agent", "costs.view_charge"], raise_exception=True)


@may_view
def index(request: HttpRequest) -> HttpResponse:
    period = PeriodForm(request.GET)
    page = Paginator(reports.app_rows(period.selection), PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "apps/index.html", {"period": period, "page": page})


@may_view
def detail(request: HttpRequest, app: str) -> HttpResponse:
    if not reports.exists(app):
        raise Http404("Nothing has been recorded for this app.")
    period = PeriodForm(request.GET)
    report = reports.AppReport(replace(period.selection, app=app))
    page = Paginator(report.agent_ids, PAGE_SIZE).get_page(request.GET.get("page"))
    rows = report.rows(list(page))
    context = {
        "app": app,
        "period": period,
        "report": report,
        "page": page,
        "main_rows": [row for row in rows if row.role == Agent.Role.MAIN],
        "side_rows": [row for row in rows if row.role != Agent.Role.MAIN],
    }
    return render(request, "apps/detail.html", context)


@may_view
def agent(request: HttpRequest, pk: int) -> HttpResponse:
    agent = get_object_or_404(Agent, pk=pk)
    [row] = reports.AppReport(replace(PeriodForm({}).selection, app=agent.app)).rows([pk])
    context = {"agent": agent, "app": agent.app, "row": row}
    if request.user.has_perm("conversations.view_conversation"):
        calls = list(agent.exchanges.select_related("charge").order_by("-pk")[:RECENT_CALLS])
        context["calls"] = calls
        if calls:
            request.audit_subjects = [calls[0].conversation_id]  # type: ignore[attr-defined]
            head = calls[0].head(calls[0].read_fragments(), PartTexts())
            context["prompt"] = text_of(head.get("system") or "")
    return render(request, "apps/agent.html", context)
