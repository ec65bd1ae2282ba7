"""Leases are short and renewed, so a dead process's work is soon taken over, however long a call lasts."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from django.db import InterfaceError, OperationalError, connection

LEASE = timedelta(seconds=30)


@contextmanager
def renewing(renew: Callable[[], object]) -> Iterator[None]:
    """Call `renew` from a second thread, well before each lease ends, until the block is left."""
    finished = threading.Event()

    def keep_renewing() -> None:
        while not finished.wait(LEASE.total_seconds() / 3):
            with suppress(OperationalError, InterfaceError):
                renew()
            connection.close()

    threading.Thread(target=keep_renewing, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
