"""`GET /healthz`: whether the database answers, and has room for a write."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile

from django.conf import settings
from django.db import connection, transaction
from django.http import HttpRequest, HttpResponse, JsonResponse

from ctxadmin import errors
from ctxadmin.db import timeouts

logger = logging.getLogger(__name__)

PATH = "/healthz"
TIMEOUT_SECONDS = 2
SPARE_BYTES = 1_000_000
FAILED_WRITE_SECONDS = 10  # How long a write that found no room keeps the check failing.


def middleware(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Answer ahead of the host check and the HTTPS redirect: a load balancer asks by IP, in plain HTTP."""

    def respond(request: HttpRequest) -> HttpResponse:
        if request.path_info != PATH:
            return get_response(request)
        if problem := _problem():
            logger.error("The health check failed. %s", problem)
            return errors.unavailable(request, problem)
        return JsonResponse({"status": "ok"})

    return respond


def _problem() -> str | None:
    """A database that is down raises an error, which becomes a 503 as on any other route."""
    if time.monotonic() - errors.disk_was_full_at < FAILED_WRITE_SECONDS:
        return errors.DISK_FULL
    if connection.vendor == "postgresql":
        return _postgresql_problem()
    # Writing to the database itself would wait for its one write lock.
    try:
        for folder in {Path(connection.settings_dict["NAME"]).parent, settings.DATA_DIR}:
            with TemporaryFile(dir=folder) as file:
                file.write(bytes(SPARE_BYTES))
    except OSError as error:
        return f"The data folder cannot be written: {error.strerror}."
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM django_migrations LIMIT 1")
    return None


def _postgresql_problem() -> str | None:
    with timeouts.limit(TIMEOUT_SECONDS), transaction.atomic(), connection.cursor() as cursor:
        # With so little memory the server writes these rows to a temporary file, which a full disk refuses.
        # An UPDATE would succeed in the room that its table already has.
        cursor.execute("SET LOCAL work_mem = '64kB'")
        cursor.execute(
            "SELECT current_setting('transaction_read_only'), count(*) FROM generate_series(1, 10000)"
        )
        return "The database is read-only." if cursor.fetchone()[0] == "on" else None
