"""The two things that django-axes asks of us: who is signing in, and what to tell them once locked out."""

from contextlib import suppress
from ipaddress import ip_address

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from ctxadmin import errors


def client_address(request: HttpRequest) -> str | None:
    if settings.BEHIND_PROXY:
        # The last entry is our proxy's own word. Those before it are the client's.
        forwarded = request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip()
        with suppress(ValueError):
            return str(ip_address(forwarded))
    return request.META.get("REMOTE_ADDR")


def locked_out(request: HttpRequest, *response_and_credentials: object) -> HttpResponse:
    seconds = settings.AXES_COOLOFF_TIME.seconds
    advice = f"Try again in {seconds // 60} minutes, or have an admin run “ctxadmin axes_reset”."
    response = errors.respond(request, 429, f"Too many failed sign-ins. {advice}")
    response["Retry-After"] = seconds
    return response
