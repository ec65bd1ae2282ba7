"""What a run found: its advice, one candidate's conversations, and one conversation's misses."""

from uuid import UUID

from django.contrib.auth.decorators import permission_required
from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, render

from conversations.lab import chart, findings, lengths
from conversations.lab.advice import advise
from conversations.lab.forms import AdviceForm
from conversations.lab.report import Report
from conversations.models import Conversation, LabCandidate, LabResult, LabRun, Probe
from conversations.models.lab import MAX_PROBES
from conversations.search.excerpts import excerpt
from ctxkit.spreadsheet import csv_response

may_view = permission_required("conversations.view_conversation", raise_exception=True)


@may_view
def index(request: HttpRequest) -> HttpResponse:
    if latest := LabRun.objects.order_by("pk").last():
        return _show(request, latest)
    return render(request, "lab/empty.html", {"has_conversations": Conversation.objects.exists()})


@may_view
def run(request: HttpRequest, pk: int) -> HttpResponse:
    return _show(request, get_object_or_404(LabRun, pk=pk))


def _show(request: HttpRequest, run: LabRun) -> HttpResponse:
    every_run = LabRun.objects.annotate(candidate_count=Count("candidates")).order_by("-pk")
    probes = Probe.objects.order_by("-pk")[: 3 * MAX_PROBES].values("conversation")
    context = {
        "run": run,
        "runs": Paginator(every_run, 10).get_page(request.GET.get("runs")),
        "probed": Conversation.objects.filter(pk__in=probes).order_by("-last_updated")[:3],
    }
    if run.state == LabRun.State.RUNNING or not run.progress["done"]:
        return render(request, "lab/run.html", context)
    form = AdviceForm(request.GET.get("keep"))
    report = Report.of(run)
    advice = advise(report, form.keep_percent)
    results = {
        "report": report,
        "advice": advice,
        "savings": list(findings.savings(report, advice.row)) if advice.row else [],
        "caveats": list(findings.caveats(report)),
        "groups": lengths.by_length(run, form.keep_percent),
        "form": form,
        "figure": chart.trade_offs(report, advice.row),
    }
    return render(request, "lab/run.html", context | results)


@may_view
def spreadsheet(request: HttpRequest, pk: int) -> StreamingHttpResponse:
    return csv_response(f"lab-run-{pk}.csv", Report.of(get_object_or_404(LabRun, pk=pk)).spreadsheet())


@may_view
def candidate(request: HttpRequest, pk: int) -> HttpResponse:
    candidate = get_object_or_404(LabCandidate, pk=pk)
    report = Report.of(candidate.run)
    results = candidate.results.select_related("replay__conversation").order_by("-missed", "pk")
    page = Paginator(results, 25).get_page(request.GET.get("page"))
    request.audit_subjects = [result.replay.conversation_id for result in page]  # type: ignore[attr-defined]
    row = next(row for row in report.rows if row.candidate == candidate)
    return render(
        request, "lab/candidate.html", {"candidate": candidate, "report": report, "row": row, "page": page}
    )


@may_view
def misses(request: HttpRequest, pk: UUID, result_pk: int) -> HttpResponse:
    result = get_object_or_404(LabResult, pk=result_pk, replay__conversation=pk)
    page = Paginator(result.misses, 100).get_page(request.GET.get("page"))
    conversation = result.replay.conversation
    sources = conversation.messages.current().filter(position__in=[miss["said_at"] for miss in page])
    said = dict(sources.values_list("position", "content"))
    rows = [(miss, excerpt(said.get(miss["said_at"], ""), miss["text"])) for miss in page]
    context = {"result": result, "conversation": conversation, "page": page, "rows": rows}
    return render(request, "lab/misses.html", context)
