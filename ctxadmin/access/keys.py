"""Which API keys may call which routes."""

import re
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.urls import resolve
from ninja.security import HttpBasicAuth, HttpBearer

from conversations.arrivals import counting
from ctxadmin import errors
from ctxadmin.models import ApiKey
from ctxkit.errors import Refused

METRICS = "GET /api/v1/metrics"
RECORDING = {
    "POST /v1/traces",
    "POST /v1/logs",
    "POST /api/public/otel/v1/traces",
    "POST /api/public/scores",
    "POST /api/public/ingestion",
    "POST /api/v1/calls",
    "POST /api/v1/conversations",
    "POST /api/v1/conversations/*/messages",
    "POST /api/v1/conversations/*/feedback",
    "GET /api/v1/users/*/budget",
}


def route_of(request: HttpRequest) -> str:
    """Such as "POST /api/v1/conversations/*/context"."""
    assert request.resolver_match
    return f"{request.method} /{re.sub('<.+?>', '*', request.resolver_match.route)}"


def recording_middleware(
    get_response: Callable[[HttpRequest], HttpResponse],
) -> Callable[[HttpRequest], HttpResponse]:
    """Send a bot's recording straight to its view: it needs no session, CSRF check or audit entry."""

    def respond(request: HttpRequest) -> HttpResponse:
        if errors.is_api(request):
            request.resolver_match = match = resolve(request.path_info)
            if route_of(request) in RECORDING:
                response: HttpResponse = match.func(request, *match.args, **match.kwargs)
                if 400 <= response.status_code < 500 and hasattr(request, "known_key"):
                    counting.count_refusal(request, response)
                return response
        return get_response(request)

    return respond


class KeyAuth(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> ApiKey | None:
        key = ApiKey.find(token.strip())
        if key is None:
            return None
        request.known_key = key  # type: ignore[attr-defined]
        if key.revoked_at:
            raise Refused("This API key has been revoked.", status=401)
        if key.scope == ApiKey.Scope.GATEWAY:
            raise Refused("This API key is for the gateway, which has a port of its own.", status=403)
        if key.scope == ApiKey.Scope.METRICS:
            if route_of(request) != METRICS:
                raise Refused("This API key may only read /api/v1/metrics.", status=403)
        elif not key.may_read and route_of(request) not in RECORDING:
            raise Refused("This API key may only record. This route needs a full key.", status=403)
        key.record_use()
        return key


class SecretKeyAuth(HttpBasicAuth):
    """Langfuse's SDKs send a public key and a secret one. The secret one is an API key."""

    def authenticate(self, request: HttpRequest, username: str, password: str) -> ApiKey | None:
        return KeyAuth().authenticate(request, password)
