"""Django's PostgreSQL backend, with a time limit on every wait, and cursors that work through PgBouncer."""

import time
from contextlib import suppress
from typing import Any, Self

import psycopg
from django.db import connections
from django.db.backends.postgresql import base
from django.db.backends.utils import CursorWrapper

from ctxadmin.db import timeouts

CHECK_SECONDS = 2
CANCEL_SECONDS = 1


class Connection(psycopg.Connection[Any]):
    is_direct = False  # To the server itself, with no pooler such as PgBouncer between.

    @classmethod
    def connect(cls, *arguments: Any, **options: Any) -> Self:
        connection = super().connect(*arguments, **options)
        with timeouts.limit(CHECK_SECONDS):
            [[backend_pid]] = connection.execute("SELECT pg_backend_pid()")
        connection.is_direct = backend_pid == connection.info.backend_pid  # A pooler makes one up.
        return connection

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        """Wait for the server's answer. Past the limit, cancel the statement and close the connection."""
        if timeout is not None:
            return super().wait(gen, interval, timeout)
        seconds, started = timeouts.current(), time.monotonic()
        try:
            return super().wait(gen, interval, seconds)
        except psycopg.OperationalError:
            if time.monotonic() - started < seconds:
                raise
        if self.is_direct:  # PgBouncer 1.18 exits if a client gives up on a cancel request.
            with suppress(psycopg.Error):
                self.cancel_safe(timeout=CANCEL_SECONDS)
        self.close()
        raise psycopg.OperationalError(f"PostgreSQL did not answer within {seconds:g} seconds.")


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, settings_dict: dict[str, Any], *arguments: Any, **options: Any) -> None:
        if pool := settings_dict["OPTIONS"].get("pool"):
            pool["connection_class"] = Connection
        super().__init__(settings_dict, *arguments, **options)

    def get_new_connection(self, conn_params: Any) -> Any:
        """The pool checks a connection before it lends it, which is where a frozen server shows first."""
        with timeouts.limit(CHECK_SECONDS):
            return super().get_new_connection(conn_params)

    def chunked_cursor(self) -> CursorWrapper:
        """The cursor of `QuerySet.iterator`. Behind PgBouncer, one lasts only as long as a transaction."""
        if not self.get_autocommit() or self.connection.is_direct:
            return super().chunked_cursor()
        reader = connections.create_connection(self.alias)
        reader.set_autocommit(False)
        return _CursorWithOwnConnection(reader.chunked_cursor().cursor, reader)


class _CursorWithOwnConnection(CursorWrapper):
    def close(self) -> None:
        try:
            self.cursor.close()
            self.db.rollback()
        finally:
            self.db.close()
