"""Error responses: JSON with `detail` for the API, and an HTML page elsewhere."""

import sqlite3
import sys

import psycopg
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

RETRY_SECONDS = 5

_SQLITE_OUTAGES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_CANTOPEN,
}


def is_api(request: HttpRequest) -> bool:
    return request.path_info.startswith(("/api/v1/", "/v1/"))


def respond(request: HttpRequest, status: int, detail: str) -> HttpResponse:
    if is_api(request) or request.path_info == "/healthz":
        return JsonResponse({"detail": detail}, status=status)
    response = HttpResponse(status=status)
    # Without the request, the page cannot touch a database that may be the cause.
    response.write(render_to_string("error.html", {"title": response.reason_phrase, "detail": detail}))
    return response


def is_outage(error: BaseException | None) -> bool:
    """Whether trying again could help. Both drivers also use OperationalError for faults in a query."""
    if not isinstance(error, OperationalError | InterfaceError):
        return False
    if isinstance(cause := error.__cause__, sqlite3.Error):
        return getattr(cause, "sqlite_errorcode", 0) & 0xFF in _SQLITE_OUTAGES
    return not (isinstance(cause, psycopg.Error) and (cause.sqlstate or "").startswith("54"))


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return respond(request, 400, str(exception).replace("to ALLOWED_HOSTS", "as CTXADMIN_BASE_URL's host"))


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return respond(request, 403, "Your role does not allow this. An admin can give you another.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return respond(request, 404, "There is nothing at this address. It may have been deleted or erased.")


def csrf_failure(request: HttpRequest, reason: str) -> HttpResponse:
    return respond(request, 403, f"Go back, reload the page and send the form again. {reason}")


def server_error(request: HttpRequest) -> HttpResponse:
    """Django calls this while it handles the exception, whether a view or a middleware raised it."""
    if not is_outage(sys.exception()):
        return respond(request, 500, "Something went wrong on our side. The server's log has the cause.")
    response = respond(request, 503, f"The database is unavailable. Retry in {RETRY_SECONDS} seconds.")
    response["Retry-After"] = RETRY_SECONDS
    return response
