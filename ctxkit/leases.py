"""Leases are short and renewed, so a dead process's work is soon taken over, however long a call lasts."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection
from django.utils import timezone


def expiry() -> datetime:
    """When a lease that is taken or renewed now ends."""
    return timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)


@contextmanager
def renewing(renew: Callable[[], object]) -> Iterator[None]:
    """Call `renew` from a second thread, well before each lease ends, until the block is left."""
    finished = threading.Event()

    def keep_renewing() -> None:
        while not finished.wait(settings.LEASE_SECONDS / 3):
            with suppress(OperationalError, InterfaceError):
                renew()
            connection.close()

    threading.Thread(target=keep_renewing, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
