"""Transactions that hold locks. A wait that outlasts `LOCK_TIMEOUT_SECONDS` raises `OperationalError`.

On PostgreSQL these are transaction-level advisory locks, which work through PgBouncer. SQLite has one
writer at a time, so there a transaction holds them all.
"""

import logging
import threading
import time
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from django.conf import settings
from django.db import connection, transaction

from ctxkit import write_queue

logger = logging.getLogger(__name__)

INSTALLATION = 0x6374_7801
MAIL = 0x6374_7802
SHARED_ALERTS = 0x6374_7803
_USERS = 0x6374_7804
_SHARDS = 0x6374_7805
RESERVATIONS = 0x6374_7820
AGENTS = 0x6374_7810
ANALYSIS = 0x6374_7830

# Users share this many locks, so that no batch can fill PostgreSQL's lock table.
USER_LOCKS = 1024
MAX_PAUSE_SECONDS = 1.0
SLOW_SECONDS = 1.0

_SHARE_INSTALLATION = f"SELECT pg_advisory_xact_lock_shared({INSTALLATION})"
# Each writer holds a user lock of its own, so there are never more writers than shards.
_TAKE_FREE_SHARD = (
    f"SELECT shard FROM (SELECT generate_series(0, {2 * USER_LOCKS}) AS shard) AS shards "
    f"WHERE pg_try_advisory_xact_lock({_SHARDS}, shard) LIMIT 1"
)


@dataclass(frozen=True)
class _Held:
    users: frozenset[int] = frozenset()
    everything: bool = False
    shard: int | None = None


class _Thread(threading.local):
    held = _Held()
    resumed_at = 0.0
    in_snapshot = False


_thread = _Thread()


@contextmanager
def holding(lock: int) -> Iterator[None]:
    """A transaction, and a lock that lasts until the outermost one ends."""
    with _atomic():
        if connection.vendor == "postgresql":
            _wait_for(f"SELECT pg_advisory_xact_lock({lock:d})")
        yield


def acquire_if_free(lock: int) -> bool:
    """Take a lock for the rest of this transaction, unless that would mean waiting."""
    return connection.vendor != "postgresql" or bool(_wait_for(f"SELECT pg_try_advisory_xact_lock({lock:d})"))


@contextmanager
def holding_users(user_ids: Collection[str]) -> Iterator[None]:
    """Locks are taken in a fixed order. Adding users in a nested block breaks it, and can deadlock."""
    with _atomic():
        held = _thread.held
        if connection.vendor != "postgresql":
            held = _Held(everything=True, shard=0)
        elif not held.everything and (missing := set(map(_lock_of, user_ids)) - held.users):
            take = f"SELECT count(pg_advisory_xact_lock({_USERS}, n)) FROM unnest(ARRAY{sorted(missing)}) n"
            if held.shard is None:
                held = _Held(frozenset(missing), shard=_wait_for(_SHARE_INSTALLATION, take, _TAKE_FREE_SHARD))
            else:
                _wait_for(take)
                held = replace(held, users=held.users | missing)
        with _remembering(held):
            yield


@contextmanager
def holding_installation() -> Iterator[None]:
    """Every user's lock at once. All writers wait, so a long hold is logged."""
    was_held = _thread.held.everything
    with _atomic() if was_held else holding(INSTALLATION), _remembering(_Held(everything=True, shard=0)):
        started = time.monotonic()
        yield
    if not was_held and (seconds := time.monotonic() - started) > SLOW_SECONDS:
        logger.warning("The whole installation was locked for %.1f s.", seconds, stack_info=True)


@contextmanager
def holding_shards(*shards: int) -> Iterator[None]:
    """Wait until no writer has these shards. Writers take others meanwhile, and never wait for one."""
    with _atomic():
        if connection.vendor == "postgresql":
            takes = (f"SELECT pg_advisory_xact_lock({_SHARDS}, {each:d})" for each in sorted(shards))
            _wait_for(_SHARE_INSTALLATION, *takes)
        yield


@contextmanager
def snapshot() -> Iterator[None]:
    """Queries in this block read one moment, and hold up no writer.

    Inside a transaction or another snapshot it does nothing.
    """
    if connection.in_atomic_block or _thread.in_snapshot:
        yield
    elif connection.vendor == "postgresql":
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield
    else:
        with connection.cursor() as cursor:
            cursor.execute("BEGIN DEFERRED")  # `atomic` would take the write lock.
            _thread.in_snapshot = True
            try:
                yield
            finally:
                _thread.in_snapshot = False
                cursor.execute("ROLLBACK")


def shard() -> int:
    """A small number that no other open transaction has. Rows keyed by it can be updated without waiting."""
    if _thread.held.shard is None:
        raise RuntimeError("This write needs the lock of its users.")
    return _thread.held.shard


def is_only_writer() -> bool:
    return _thread.held.everything


def pause() -> None:
    """Let waiting writers go first. Long work calls this between its transactions.

    It returns at once if nobody waits, and never takes longer than the work since the last pause did.
    PostgreSQL queues waiters itself, and inside a transaction nobody could go first.
    """
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        write_queue.wait_until_empty(min(MAX_PAUSE_SECONDS, time.monotonic() - _thread.resumed_at))
        _thread.resumed_at = time.monotonic()


@contextmanager
def _atomic() -> Iterator[None]:
    with write_queue.atomic() if connection.vendor == "sqlite" else transaction.atomic(savepoint=False):
        yield


@contextmanager
def _remembering(held: _Held) -> Iterator[None]:
    """Only for the block: after it, rolling back to a savepoint could release the locks unseen."""
    before, _thread.held = _thread.held, held
    try:
        yield
    finally:
        _thread.held = before


def _lock_of(user_id: str) -> int:
    return zlib.crc32(user_id.encode(errors="replace")) % USER_LOCKS


def _wait_for(*statements: str) -> int:
    """Run these in one round trip, and return the value that the last one selects."""
    timeout = f"SET LOCAL lock_timeout = {round(settings.LOCK_TIMEOUT_SECONDS * 1000)}"
    with connection.cursor() as cursor:
        cursor.execute("; ".join([timeout, *statements]))
        while cursor.nextset():
            pass
        value: int = cursor.fetchone()[0]
    return value
