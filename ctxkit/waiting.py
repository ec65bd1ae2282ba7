"""Let other requests use this thread's database connection and share of the CPU while it waits."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from django.db import connection

_slots: ContextVar[threading.Semaphore | None] = ContextVar("slots", default=None)


@contextmanager
def holding(slots: threading.Semaphore) -> Iterator[None]:
    """Declare that this thread has acquired `slots`, which `idle` may then release for a while."""
    token = _slots.set(slots)
    try:
        yield
    finally:
        _slots.reset(token)


@contextmanager
def idle() -> Iterator[None]:
    """Wrap a long wait, such as a call to a model. The block must not use the database."""
    if not connection.in_atomic_block:
        connection.close()
    if slots := _slots.get():
        slots.release()
    try:
        yield
    finally:
        if slots:
            slots.acquire()  # With no timeout, since a call that was paid for must still be recorded.
