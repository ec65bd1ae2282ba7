from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from costs import repricing
from costs.forms.prices import RepriceForm
from costs.repricing_scope import Scope
from ctxkit.errors import Refused
from ctxkit.models import Job


@permission_required("costs.change_charge", raise_exception=True)
def preview(request: HttpRequest) -> HttpResponse:
    """The scope is in the query. A POST confirms a preview, or asks for one that is too large to wait for."""
    form = RepriceForm(request.GET)
    if not form.is_valid():
        return render(request, "costs/reprice.html", {"form": form}, status=400)
    scope = form.scope
    if request.method == "POST":
        try:
            prices = request.POST.get("prices")
            job = repricing.start(scope, prices) if prices else repricing.start_preview(scope)
        except Refused as error:
            messages.error(request, str(error))
            return redirect(scope.url)
        return redirect("costs:repricing", job.pk)
    count = scope.count()
    comparison = repricing.compare(scope) if count <= repricing.PREVIEW_AT_ONCE else None
    context = {"form": form, "scope": scope, "count": count, "comparison": comparison}
    return render(request, "costs/reprice.html", context)


@permission_required("costs.change_charge", raise_exception=True)
def progress(request: HttpRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Job, pk=pk, kind__in=[repricing.preview.kind, repricing.reprice.kind])
    context = {
        "job": job,
        "scope": Scope.of(job),
        "is_saved": job.kind == repricing.reprice.kind,
        "comparison": job.result and repricing.Comparison.load(job.result),
    }
    return render(request, "costs/repricing.html", context)
