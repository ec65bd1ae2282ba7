from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction

LEDGER = 0x6374_7801
MAIL = 0x6374_7802


@contextmanager
def holding(lock: int) -> Iterator[None]:
    """A transaction, and a lock that lasts until the outermost one ends. SQLite has one writer anyway."""
    with transaction.atomic(savepoint=False):
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [lock])
        yield
