"""Callbacks for django-axes: the client's IP address, and the response to a locked-out sign-in."""

from contextlib import suppress
from ipaddress import ip_address

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from ctxadmin import errors


def client_address(request: HttpRequest) -> str | None:
    if settings.BEHIND_PROXY:
        # Our proxy adds the last entry. The client can forge those before it.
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
