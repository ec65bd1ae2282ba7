from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.cache import never_cache

from conversations.models import Conversation, SyncSource
from conversations.transfer.sync import scheduled
from costs.models import Charge
from ctxadmin.access.forms import GatewayKeyForm, KeyForm
from ctxadmin.connect.senders import SENDERS
from ctxadmin.demo import loading
from ctxadmin.models import ApiKey, GatewaySpool


@never_cache
@permission_required("ctxadmin.add_apikey", raise_exception=True)
def index(request: HttpRequest) -> HttpResponse:
    is_for_gateway = "gateway-name" in request.POST
    direct = KeyForm(request.POST if request.method == "POST" and not is_for_gateway else None)
    for_gateway = GatewayKeyForm(request.POST if is_for_gateway else None)
    form = for_gateway if is_for_gateway else direct
    context: dict[str, Any] = {
        "form": direct,
        "gateway_form": for_gateway,
        "base_url": settings.BASE_URL,
        "senders": SENDERS,
        "gateway": _gateway(),
        "sources": SyncSource.objects.order_by("name"),
        "sync_error": scheduled.last_error(),
    }
    if form.is_valid():
        # No redirect: the secret is stored nowhere, so only the answer to this form can show it.
        key, secret = form.issue(request)
        context["gateway_secret" if key.scope == ApiKey.Scope.GATEWAY else "secret"] = secret
        context |= _connection_status(key)
    return render(request, "connect/index.html", context)


@permission_required("ctxadmin.add_apikey", raise_exception=True)
def status(request: HttpRequest, key_id: int) -> HttpResponse:
    return render(request, "connect/status.html", _connection_status(get_object_or_404(ApiKey, pk=key_id)))


def _gateway() -> dict[str, Any]:
    """Where bots reach the gateway, and whether the demo's stand-in would answer."""
    noted = settings.GATEWAY_ADDRESS_FILE
    served = noted.read_text() if noted.exists() else ""
    return {
        "url": settings.GATEWAY_URL or served,
        "is_running": any(spool.is_alive for spool in GatewaySpool.objects.all()),
        "lacks_key": served and not (settings.ANTHROPIC_API_KEY or settings.GATEWAY_URL),
        "sample_url": served if served and loading.is_present() else "",
        "sample_app": loading.GATEWAY_APP,
    }


def _connection_status(key: ApiKey) -> dict[str, Any]:
    """The key's first call and its conversation, unless they have been deleted."""
    call = Charge.objects.filter(pk=key.first_charge_id).first() if key.first_charge_id else None
    conversation = (
        call and call.conversation_id and Conversation.objects.filter(pk=call.conversation_id).first()
    )
    return {"key": key, "call": call, "conversation": conversation}
