from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from conversations.formats.records import as_uuid
from ctxadmin.gateway.status import spools
from ctxadmin.operations import status
from ctxkit.models import Job

LISTED = 20


@permission_required("ctxadmin.view_heartbeat", raise_exception=True)
def index(request: HttpRequest) -> HttpResponse:
    pending = Job.objects.filter(state__in=Job.ACTIVE).order_by("-state", "created_at")
    failed = Job.objects.filter(state=Job.State.FAILED).order_by("-finished_at")
    context = {
        "services": status.services(),
        "spools": spools(),
        "mail": status.mail(),
        "installation": status.installation(),
        "pending_count": pending.count(),
        "failed_count": failed.count(),
        "pending": [(job, as_uuid(job.subject)) for job in pending[:LISTED]],
        "failed": [(job, as_uuid(job.subject)) for job in failed[:LISTED]],
    }
    return render(request, "operations/status.html", context)
