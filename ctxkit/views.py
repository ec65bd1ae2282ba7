from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django_htmx.http import trigger_client_event

from ctxkit.models import Job


@permission_required("ctxkit.view_job", raise_exception=True)
def progress(request: HttpRequest, pk: int) -> HttpResponse:
    """What `kit/job.html` polls. A `job-ended` event tells the page around it to reload what has changed."""
    job = get_object_or_404(Job, pk=pk)
    response = render(request, "kit/job.html", {"job": job})
    return response if job.is_active else trigger_client_event(response, "job-ended")
