"""How long a thread waits for each answer from PostgreSQL.

The client keeps the time. `statement_timeout` is no help when the server is frozen or cut off, and PgBouncer
does not carry it from one transaction to the next.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

WORKER_SECONDS = 15 * 60
COMMAND_SECONDS = 24 * 3600  # A migration or a restore may rebuild the index of a very large table.

_default: float = COMMAND_SECONDS
_override: ContextVar[float | None] = ContextVar("database_timeout", default=None)


def current() -> float:
    return _override.get() or _default


def set_default(seconds: float) -> None:
    """Set the limit for every thread of this process."""
    global _default
    _default = seconds


@contextmanager
def limit(seconds: float) -> Iterator[None]:
    token = _override.set(seconds)
    try:
        yield
    finally:
        _override.reset(token)
