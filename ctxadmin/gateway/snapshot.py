"""What the relay needs from the database. A thread reads it again and again, and keeps it through an outage.

To add to it, at the top level of a module that the relay imports:

    blocking = snapshot.Part(read_blocking_budgets)   # A function with no arguments, which may use the ORM.
    blocking.get()                                    # On the event loop. It never waits.
"""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from django.db import close_old_connections

logger = logging.getLogger(__name__)

REFRESH_SECONDS = 2

T = TypeVar("T")


class NeverRead(Exception):
    """The database has not answered since this process started."""


class Part(Generic[T]):
    def __init__(self, read: Callable[[], T]) -> None:
        self._read = read
        self._value: tuple[T] | None = None
        self.is_stale = False
        _parts.append(self)

    def get(self) -> T:
        if self._value is None:
            raise NeverRead(self._read.__qualname__)
        return self._value[0]

    def refresh(self) -> None:
        try:
            self._value = (self._read(),)
        except Exception:
            if not self.is_stale:
                logger.exception("The gateway goes by what %s last read.", self._read.__qualname__)
            self.is_stale = True
        else:
            self.is_stale = False


_parts: list[Part[Any]] = []


def refresh() -> None:
    for part in _parts:
        part.refresh()


def keep_fresh() -> None:
    def work() -> None:
        while True:
            close_old_connections()
            time.sleep(REFRESH_SECONDS)
            refresh()

    threading.Thread(target=work, name="snapshot", daemon=True).start()
