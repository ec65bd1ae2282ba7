"""Error responses: JSON with `detail` for the API, and an HTML page elsewhere."""

import errno
import json
import math
import sqlite3
import sys
import time
from collections.abc import Callable

import psycopg
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from conversations.formats.otlp import wire

RETRY_SECONDS = 5
API_PREFIXES = ("/api/v1/", "/v1/", "/api/public/")
DISK_FULL = "The disk is full, or refuses writes."

disk_was_full_at = -math.inf  # By `time.monotonic`, for the health check.

# SQLite reports a spent quota, or a limit on a file's size, as a failed write.
_SQLITE_FULL = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE}
_SQLITE_OUTAGES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_CANTOPEN,
}


def is_api(request: HttpRequest) -> bool:
    return request.path_info.startswith(API_PREFIXES)


def respond(request: HttpRequest, status: int, detail: str) -> HttpResponse:
    if is_api(request) or request.path_info == "/healthz":
        return JsonResponse({"detail": detail}, status=status)
    response = HttpResponse(status=status)
    # Without the request, the page cannot touch a database that may be the cause.
    response.write(render_to_string("error.html", {"title": response.reason_phrase, "detail": detail}))
    return response


def otlp_middleware(
    get_response: Callable[[HttpRequest], HttpResponse],
) -> Callable[[HttpRequest], HttpResponse]:
    """OTLP wants a refusal to be a `Status`, in the request's own content type, whatever its cause."""

    def as_status(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if response.status_code >= 400 and request.path_info in wire.SIGNALS_BY_PATH:
            is_json = response.get("Content-Type", "").startswith(wire.JSON)
            detail = str(json.loads(response.content)["detail"]) if is_json else response.reason_phrase
            response.content, response["Content-Type"] = wire.refusal(
                response.status_code, detail, request.content_type or ""
            )
            response["Content-Length"] = len(response.content)
        return response

    return as_status


def is_outage(error: BaseException | None) -> bool:
    """Whether trying again could help. Both drivers also use OperationalError for faults in a query."""
    if not isinstance(error, OperationalError | InterfaceError):
        return False
    if isinstance(cause := error.__cause__, sqlite3.Error):
        return getattr(cause, "sqlite_errorcode", 0) & 0xFF in _SQLITE_OUTAGES
    return not (isinstance(cause, psycopg.Error) and (cause.sqlstate or "").startswith("54"))


def is_disk_full(error: BaseException | None) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    cause = error and error.__cause__
    by_sqlite = getattr(cause, "sqlite_errorcode", 0) in _SQLITE_FULL
    return by_sqlite or isinstance(cause, psycopg.errors.DiskFull)


def unavailable(request: HttpRequest, reason: str) -> HttpResponse:
    response = respond(request, 503, f"{reason} Retry in {RETRY_SECONDS} seconds.")
    response["Retry-After"] = RETRY_SECONDS
    return response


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
    global disk_was_full_at
    if is_disk_full(sys.exception()):
        if request.path_info != "/healthz":  # Or the check would go on failing after room is made.
            disk_was_full_at = time.monotonic()
        return unavailable(request, DISK_FULL)
    if is_outage(sys.exception()):
        return unavailable(request, "The database is unavailable.")
    return respond(request, 500, "Something went wrong on our side. The server's log has the cause.")
