"""A queue for SQLite's write lock.

SQLite has none: a waiting writer sleeps and tries again, so one that writes in a loop can starve the rest.
Here a writer holds a lock file while it waits for SQLite, and the one that has just committed must get that
file before it can write again. Writers further back show that they wait by sharing a lock on a second file.
"""

import fcntl
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from django.conf import settings
from django.db import OperationalError, connection, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

POLL_SECONDS = 0.002
WRITES = ("BEGIN IMMEDIATE", "INSERT", "UPDATE", "DELETE")


class LockTimeout(OperationalError):
    """Like PostgreSQL's own lock timeout, it is answered with a 503, and a job is tried again."""

    def __init__(self) -> None:
        super().__init__("Timed out waiting for SQLite's write lock.")


class FifoLock:
    """A lock that threads get in the order in which they asked for it."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._queue: deque[threading.Event] = deque()

    @contextmanager
    def holding(self, deadline: float, on_wait: Callable[[], object]) -> Iterator[None]:
        turn = threading.Event()
        with self._guard:
            self._queue.append(turn)
            is_first = len(self._queue) == 1
        try:
            if not is_first:
                on_wait()
                if not turn.wait(deadline - time.monotonic()):
                    raise LockTimeout
            yield
        finally:
            with self._guard:
                self._queue.remove(turn)
                if self._queue:
                    self._queue[0].set()


_transactions, _statements = FifoLock(), FifoLock()


def install(connection: BaseDatabaseWrapper, **signal: Any) -> None:
    """Send every write of a new SQLite connection through the queue."""
    if connection.vendor == "sqlite" and _queue_write not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, _queue_write)


@contextmanager
def atomic() -> Iterator[None]:
    """A transaction that hands the write lock straight to this process's next thread, which need not poll."""
    if connection.in_atomic_block:
        with transaction.atomic(savepoint=False):
            yield
        return
    deadline = time.monotonic() + settings.LOCK_TIMEOUT_SECONDS
    with ExitStack() as turn, ExitStack() as waiting:
        turn.enter_context(_transactions.holding(deadline, lambda: _show_waiting(waiting, deadline)))
        with transaction.atomic():
            waiting.close()
            transaction.on_commit(turn.close)  # Before other callbacks, which may be slow, or write.
            yield


def wait_until_empty(seconds: float) -> None:
    with suppress(LockTimeout), _file_lock("waiting", fcntl.LOCK_EX, time.monotonic() + seconds):
        pass


def has_waiters() -> bool:
    """Whether a writer is waiting for SQLite's lock now."""
    with suppress(LockTimeout), _file_lock("next", fcntl.LOCK_EX, time.monotonic()):
        return False
    return True


def _queue_write(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: Any) -> Any:
    if context["connection"].connection.in_transaction or not sql.startswith(WRITES):
        return execute(sql, params, many, context)
    deadline = time.monotonic() + settings.LOCK_TIMEOUT_SECONDS
    with (
        ExitStack() as waiting,
        _statements.holding(deadline, lambda: _show_waiting(waiting, deadline)),
        _file_lock("next", fcntl.LOCK_EX, deadline),
    ):
        return execute(sql, params, many, context)


def _show_waiting(until_closed: ExitStack, deadline: float) -> None:
    until_closed.enter_context(_file_lock("waiting", fcntl.LOCK_SH, deadline))


@contextmanager
def _file_lock(name: str, mode: int, deadline: float) -> Iterator[None]:
    """The system releases it if the process dies. It is polled, since `flock` takes no timeout."""
    file = os.open(f"{connection.settings_dict['NAME']}-{name}.lock", os.O_RDONLY | os.O_CREAT, 0o644)
    try:
        while True:
            try:
                fcntl.flock(file, mode | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise LockTimeout from None
                time.sleep(POLL_SECONDS)
        yield
    finally:
        os.close(file)
