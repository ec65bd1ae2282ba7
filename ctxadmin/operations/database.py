"""Bring the tables up to date, however many processes start at once."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import call_command
from django.db import connection

_LOCK_ID = int.from_bytes(b"ctxadmin")


def has_no_tables() -> bool:
    return "django_migrations" not in connection.introspection.table_names()


def migrate() -> None:
    with _migration_lock():
        call_command("migrate", interactive=False, verbosity=0)


def disconnect() -> None:
    """Call this before forking: processes cannot share a connection."""
    connection.close()
    if connection.vendor == "postgresql":
        connection.close_pool()  # type: ignore[attr-defined]


@contextmanager
def _migration_lock() -> Iterator[None]:
    if connection.vendor == "sqlite":
        with (settings.DATA_DIR / "migrate.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [_LOCK_ID])
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [_LOCK_ID])
