from uuid import UUID

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from costs.alerts import addressing, content, mail
from costs.forms.budgets import TestMailForm
from costs.models import Alert, Delivery, Endpoint
from costs.views.shared import require, titles
from ctxkit.errors import Refused
from ctxkit.paging import page_of

PAGE_SIZE = 50


@permission_required("costs.view_alert", raise_exception=True)
def index(request: HttpRequest) -> HttpResponse:
    form = TestMailForm(request.POST if request.method == "POST" else None)
    if form.is_bound:
        require(request, "costs.add_alert")
    if form.is_valid():
        return redirect(addressing.send_test(form.cleaned_data["recipients"]))
    views = {
        "": Alert.objects.all(),
        "open": Alert.objects.open(),
        "undelivered": Alert.objects.undelivered(),
    }
    show = request.GET.get("show", "")
    try:
        page = page_of(views.get(show, views[""]).order_by("-id"), request.GET.get("cursor"), PAGE_SIZE)
    except Refused as error:
        raise BadRequest(error) from None
    context = {
        "page": page,
        "show": show if show in views else "",
        "open_count": views["open"].count(),
        "undelivered_count": views["undelivered"].count(),
        "failed_count": Alert.objects.failed().count(),
        "form": form,
        "channels": [(endpoint, endpoint.last_delivery()) for endpoint in Endpoint.objects.order_by("name")],
        "recipients": mail.default_recipients(),
        "folder": settings.EMAIL_FILE_PATH if mail.is_saved_to_files() else None,
        "anomaly_least_usd": settings.ANOMALY_LEAST_USD if settings.ANOMALY_ALERTS else None,
        "daily_digest": settings.DAILY_DIGEST,
        "silence_minutes": settings.SILENCE_MINUTES,
    }
    return render(request, "costs/alerts.html", context)


@permission_required("costs.view_alert", raise_exception=True)
def detail(request: HttpRequest, pk: int) -> HttpResponse:
    alert = get_object_or_404(Alert, pk=pk)
    context = {
        "alert": alert,
        "content": content.of_alert(alert),
        "deliveries": alert.deliveries.order_by("channel", "address"),
        "recipients": mail.recipients(alert),
        "is_saved_to_files": mail.is_saved_to_files()
        and alert.deliveries.filter(channel=Delivery.Channel.EMAIL, state=Delivery.State.SENT).exists(),
    }
    return render(request, "costs/alert.html", context)


@permission_required("costs.view_charge", raise_exception=True)
def conversation(request: HttpRequest, pk: UUID) -> HttpResponse:
    """An alert's link to a conversation: on to its transcript if the reader may see it, else its calls."""
    if titles(request, [pk]):
        return redirect("conversations:detail", pk)
    days = {name: request.GET[name] for name in ("from", "to") if name in request.GET}
    return redirect(reverse("costs:calls", query={"conversation": pk, **days}))


@require_POST
@permission_required("costs.change_alert", raise_exception=True)
def acknowledge(request: HttpRequest, pk: int) -> HttpResponse:
    Alert.objects.filter(pk=pk).acknowledge(request.user.get_username())
    return redirect("costs:alerts")


@require_POST
@permission_required("costs.change_alert", raise_exception=True)
def acknowledge_through(request: HttpRequest, pk: int) -> HttpResponse:
    """Up to the newest one on the page, so that none is acknowledged unseen."""
    count = Alert.objects.open().filter(pk__lte=pk).acknowledge(request.user.get_username())
    messages.success(request, f"Acknowledged {count:,}.")
    return redirect("costs:alerts")


@require_POST
@permission_required("costs.change_alert", raise_exception=True)
def resend(request: HttpRequest, pk: int) -> HttpResponse:
    if not addressing.resend(Alert.objects.filter(pk=get_object_or_404(Alert, pk=pk).pk)):
        messages.warning(request, "It is being sent right now, so it was not queued again.")
    return redirect("costs:alert", pk)


@require_POST
@permission_required("costs.change_alert", raise_exception=True)
def resend_failed(request: HttpRequest) -> HttpResponse:
    messages.success(request, f"Queued {addressing.resend(Alert.objects.failed()):,}.")
    return redirect("costs:alerts")
