"""The upload page, an import's preview, report and undoing, and the export of chosen conversations."""

from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST

from conversations.formats.records import as_uuid
from conversations.models import Conversation, Upload
from conversations.transfer import added, exporting, undoing, uploads
from conversations.transfer.forms import PreviewForm, UploadForm
from conversations.transfer.importing import Tally
from ctxkit.errors import Refused

RECENT_UPLOADS = 20
UNDOING = ["conversations.add_conversation", "conversations.delete_conversation", "costs.delete_charge"]


@permission_required("conversations.add_conversation", raise_exception=True)
def index(request: HttpRequest) -> HttpResponse:
    form = UploadForm(request.POST, request.FILES) if request.method == "POST" else UploadForm()
    if form.is_valid():
        upload = uploads.receive(
            form.cleaned_data["file"],
            form.options(),
            request.user.get_username(),
            is_preview="preview" in request.POST,
        )
        return redirect("transfer:report", upload.pk)
    recent = Upload.objects.exclude(job=None).select_related("job").order_by("-pk")[:RECENT_UPLOADS]
    return render(request, "transfer/index.html", {"form": form, "uploads": recent})


@permission_required("conversations.add_conversation", raise_exception=True)
def report(request: HttpRequest, pk: int) -> HttpResponse:
    """A preview's page also takes the options with which to import its file, or to preview it again."""
    upload = get_object_or_404(Upload.objects.exclude(job=None), pk=pk)
    data = request.POST if request.method == "POST" else None
    form = PreviewForm(data, upload.options, uploads.sample_of(upload) if upload.is_kept else None)
    if form.is_valid():
        try:
            uploads.restart(upload, form.options(), is_preview="preview" in request.POST)
        except Refused as error:
            messages.warning(request, str(error))
        return redirect("transfer:report", pk)
    result = dict((upload.job and upload.job.result) or {})
    context = {
        "upload": upload,
        "job": upload.job,
        "problems": result.pop("problems", []),
        "tally": Tally(**result),
        "form": form,
        "can_undo": undoing.can_undo(upload),
        "undo_job": undoing.undo_later.latest(pk),
        "undone": undoing.Outcome(**upload.undo_report),
    }
    return render(request, "transfer/report.html", context)


@permission_required(UNDOING, raise_exception=True)
def undo(request: HttpRequest, pk: int) -> HttpResponse:
    upload = get_object_or_404(Upload, pk=pk)
    try:
        undoing.check(upload)
    except Refused as error:
        messages.warning(request, str(error))
        return redirect("transfer:report", pk)
    if request.method == "POST":
        undoing.undo_later.enqueue(pk, actor=request.user.get_username())
        return redirect("transfer:report", pk)
    context = {"upload": upload, "said": added.to_transcripts(pk), "billed": added.to_charges(pk)}
    return render(request, "transfer/undo.html", context | {"what_stays": undoing.WHAT_STAYS})


@require_POST
@permission_required("conversations.add_conversation", raise_exception=True)
def cancel(request: HttpRequest, pk: int) -> HttpResponse:
    uploads.cancel(get_object_or_404(Upload, pk=pk))
    return redirect("transfer:report", pk)


@require_POST
@permission_required("conversations.view_conversation", raise_exception=True)
def export(request: HttpRequest) -> HttpResponseBase:
    chosen = Conversation.objects.filter(pk__in=filter(None, map(as_uuid, request.POST.getlist("ids"))))
    if not (ids := list(chosen.values_list("pk", flat=True))):
        messages.warning(request, "Tick the conversations to export first.")
        return redirect("conversations:list")
    request.audit_subjects = ids  # type: ignore[attr-defined]
    filename = f"conversations-{timezone.localdate()}.jsonl"
    return StreamingHttpResponse(
        exporting.lines(chosen),
        content_type="application/jsonl; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, filename)},
    )
