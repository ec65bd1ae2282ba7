"""Bring the tables up to date, however many processes start at once."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from django.conf import settings
from django.core.management import call_command
from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.migrations.recorder import MigrationRecorder

from ctxadmin.db import timeouts
from ctxkit.errors import Refused

_LOCK_ID = int.from_bytes(b"ctxadmin")
POLL_SECONDS = 0.2


def has_no_tables() -> bool:
    return "django_migrations" not in connection.introspection.table_names()


def migrate() -> bool:
    """Returns whether there was a migration to apply."""
    with _migration_lock():
        applied = MigrationRecorder(connection).applied_migrations
        before = len(applied())
        call_command("migrate", interactive=False, verbosity=0)
        return len(applied()) > before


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
    # The lock belongs to a transaction on a second connection: PgBouncer would lose track of a session's.
    deadline = time.monotonic() + timeouts.COMMAND_SECONDS
    with closing(connections.create_connection(DEFAULT_DB_ALIAS)) as holder:
        holder.set_autocommit(False)
        while time.monotonic() < deadline:
            try:
                with holder.cursor() as cursor:
                    cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
                    cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [_LOCK_ID])
                    [is_held] = cursor.fetchone()
                if is_held:
                    yield
                    return
            finally:
                holder.rollback()
            time.sleep(
                POLL_SECONDS
            )  # Outside a transaction, so that those who wait leave PgBouncer's pool free.
    raise Refused("Another process has been migrating the database for a day. Stop it, and start again.")
