from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.cache import never_cache

from conversations.models import Conversation, SyncSource
from conversations.transfer.sync import scheduled
from costs.models import Charge
from ctxadmin.access.forms import KeyForm
from ctxadmin.connect.senders import SENDERS
from ctxadmin.models import ApiKey


@never_cache
@permission_required("ctxadmin.add_apikey", raise_exception=True)
def index(request: HttpRequest) -> HttpResponse:
    form = KeyForm(request.POST if request.method == "POST" else None)
    context: dict[str, Any] = {
        "form": form,
        "base_url": settings.BASE_URL,
        "senders": SENDERS,
        "sources": SyncSource.objects.order_by("name"),
        "sync_error": scheduled.last_error(),
    }
    if form.is_valid():
        # No redirect: the secret is stored nowhere, so only the answer to this form can show it.
        key, context["secret"] = form.issue(request)
        context |= _connection_status(key)
    return render(request, "connect/index.html", context)


@permission_required("ctxadmin.add_apikey", raise_exception=True)
def status(request: HttpRequest, key_id: int) -> HttpResponse:
    return render(request, "connect/status.html", _connection_status(get_object_or_404(ApiKey, pk=key_id)))


def _connection_status(key: ApiKey) -> dict[str, Any]:
    """The key's first call and its conversation, unless they have been deleted."""
    call = Charge.objects.filter(pk=key.first_charge_id).first() if key.first_charge_id else None
    conversation = (
        call and call.conversation_id and Conversation.objects.filter(pk=call.conversation_id).first()
    )
    return {"key": key, "call": call, "conversation": conversation}
