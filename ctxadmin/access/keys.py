"""Which API keys may call which routes."""

import re

from django.http import HttpRequest
from ninja.security import HttpBearer

from ctxadmin.models import ApiKey
from ctxkit.errors import Refused

RECORDING = {
    "POST /v1/traces",
    "POST /api/v1/calls",
    "POST /api/v1/conversations",
    "POST /api/v1/conversations/*/messages",
    "GET /api/v1/users/*/budget",
}


def route_of(request: HttpRequest) -> str:
    """Such as "POST /api/v1/conversations/*/context"."""
    assert request.resolver_match
    return f"{request.method} /{re.sub('<.+?>', '*', request.resolver_match.route)}"


class KeyAuth(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> ApiKey | None:
        key = ApiKey.objects.filter(digest=ApiKey.hash(token.strip())).first()
        if key is None:
            return None
        if key.revoked_at:
            raise Refused("This API key has been revoked.", status=401)
        if not key.may_read and route_of(request) not in RECORDING:
            raise Refused("This API key may only record. This route needs a full key.", status=403)
        key.record_use()
        return key
