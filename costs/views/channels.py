"""Adding, changing, testing and removing the channels that alerts are posted to."""

from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from costs.alerts import addressing
from costs.forms.channels import ChannelForm
from costs.models import Endpoint
from ctxkit.audit_notes import set_audit_note


@permission_required("costs.change_endpoint", raise_exception=True)
@never_cache
def edit(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    endpoint = get_object_or_404(Endpoint, pk=pk) if pk else Endpoint()
    if pk and "delete" in request.POST:
        addressing.remove_endpoint(endpoint)
        set_audit_note(request, f"Removed the channel {endpoint}")
        messages.success(request, f"{endpoint} gets no more alerts.")
        return redirect("costs:alerts")
    name = endpoint.name
    form = ChannelForm(request.POST if request.method == "POST" else None, instance=endpoint)
    if not form.is_valid():
        return render(request, "costs/channel.html", {"form": form, "endpoint": endpoint, "name": name})
    form.save()
    set_audit_note(request, f"Saved the channel {endpoint}, at {endpoint.host}")
    messages.success(request, "Saved. Send a test to see that it arrives.")
    return redirect(endpoint)


@require_POST
@permission_required("costs.change_endpoint", raise_exception=True)
def test(request: HttpRequest, pk: int) -> HttpResponse:
    return redirect(addressing.post_test(get_object_or_404(Endpoint, pk=pk)))
