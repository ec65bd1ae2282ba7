"""The API's root: its routers, its authentication and how it reads bodies and reports errors."""

from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, HttpError
from ninja.parser import Parser

from conversations.api import (
    apps,
    calls,
    chat,
    context,
    conversations,
    explaining,
    flags,
    groups,
    langfuse,
    replay,
    summaries,
    traces,
    user_memory,
)
from costs import api as costs
from costs import api_explaining
from ctxadmin import errors
from ctxadmin.access.keys import KeyAuth, SecretKeyAuth
from ctxadmin.monitoring import api as monitoring
from ctxadmin.privacy import api as privacy
from ctxkit import inputs
from ctxkit.errors import Refused


class StorableJSONParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        return inputs.loads(request.body)


api = NinjaAPI(
    title="ctxadmin",
    version="1",
    urls_namespace="api",
    auth=KeyAuth(),
    parser=StorableJSONParser(),
    docs_url="/api/docs",
    openapi_url="/api/openapi.json",
)
for module in (
    conversations,
    groups,
    flags,
    context,
    summaries,
    user_memory,
    chat,
    calls,
    replay,
    apps,
    costs,
    explaining,
    privacy,
):
    api.add_router("/api/v1", module.router)
api.add_router("/api/v1", api_explaining.router)
api.add_router("/api/v1", monitoring.router)
api.add_router("/v1", traces.router)
api.add_router("/api/public", langfuse.router, auth=[SecretKeyAuth(), KeyAuth()])


@api.exception_handler(Refused)
def refused(request: HttpRequest, error: Refused) -> HttpResponse:
    return api.create_response(request, {"detail": str(error)}, status=error.status)


@api.exception_handler(AuthenticationError)
def no_key(request: HttpRequest, error: AuthenticationError) -> HttpResponse:
    advice = "Send an API key as `Authorization: Bearer KEY`. `ctxadmin create_key NAME` makes one."
    response = refused(request, Refused(advice, status=401))
    response["WWW-Authenticate"] = "Bearer"
    return response


@api.exception_handler(HttpError)
def http_error(request: HttpRequest, error: HttpError) -> HttpResponse:
    # Ninja wraps what the parser raises in an error that names no cause.
    cause = (
        error.__cause__
        if isinstance(error.__cause__, Refused)
        else Refused(str(error), status=error.status_code)
    )
    return refused(request, cause)


_urls = api.urls
for route in _urls[0]:
    if isinstance(route, URLPattern) and f"/{route.pattern}".startswith(errors.API_PREFIXES):
        login_not_required(route.callback)  # These take a key instead.
urlpatterns = [path("", _urls)]
