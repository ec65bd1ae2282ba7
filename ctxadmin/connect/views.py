from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import permission_required
from django.db.models import Max
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache

from conversations.models import Conversation, SyncSource
from conversations.transfer.sync import scheduled
from costs.models import Charge, Purpose
from ctxadmin.access.forms import KeyForm
from ctxadmin.models import ApiKey


@never_cache
@permission_required("ctxadmin.add_apikey", raise_exception=True)
def index(request: HttpRequest) -> HttpResponse:
    form = KeyForm(request.POST if request.method == "POST" else None)
    context = {
        "form": form,
        "base_url": settings.BASE_URL,
        "sources": SyncSource.objects.order_by("name"),
        "sync_error": scheduled.last_error(),
    }
    if not form.is_valid():
        return render(request, "connect/index.html", {**context, **_connection_status(None, after=0)})
    # No redirect: the secret is stored nowhere, so this answer is the only one that can show it.
    key, secret = form.issue(request)
    after = Charge.objects.aggregate(last=Max("pk", default=0))["last"]
    return render(
        request, "connect/index.html", {**context, "secret": secret, **_connection_status(key.pk, after)}
    )


@permission_required("ctxadmin.add_apikey", raise_exception=True)
def status(request: HttpRequest, key_id: int | None = None, after: int = 0) -> HttpResponse:
    return render(request, "connect/status.html", _connection_status(key_id, after))


def _connection_status(key_id: int | None, after: int) -> dict[str, Any]:
    """Whether this key, or any, has been used, and the newest real call since the charge `after`."""
    keys = ApiKey.objects.all() if key_id is None else ApiKey.objects.filter(pk=key_id)
    used = keys.exclude(last_used_at=None).exists()
    calls = Charge.objects.filter(pk__gt=after, purpose=Purpose.CHAT, is_sample=False)
    call = calls.order_by("pk").last() if used else None
    conversation = (
        call and call.conversation_id and Conversation.objects.filter(pk=call.conversation_id).first()
    )
    return {"key_id": key_id, "after": after, "used": used, "call": call, "conversation": conversation}
