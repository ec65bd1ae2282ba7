from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import resolve_url
from django.utils.cache import patch_vary_headers
from django_htmx.http import HttpResponseClientRefresh


def is_htmx(request: HttpRequest) -> bool:
    return "HX-Request" in request.headers


def middleware(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Keep pages and fragments apart in caches, and keep the sign-in form out of a fragment."""

    def respond(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if is_htmx(request) and response.get("Location", "").startswith(resolve_url(settings.LOGIN_URL)):
            response = HttpResponseClientRefresh()
        patch_vary_headers(response, ["HX-Request"])
        return response

    return respond
