"""Empties the spool. An entry is deleted after its commit, and one that fails holds up no other."""

import logging
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import close_old_connections, connection

from conversations.arrivals.tally import tally
from ctxadmin.gateway import recording, spool, status
from ctxadmin.gateway.entries import Entry
from ctxadmin.operations.supervisor import GRACE_SECONDS
from ctxkit.redaction import without_values

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5
RETRY_SECONDS = 10
RECOVER_SECONDS = 2
MOST_POSTPONED = 3  # Of a group. After that many, the fault is not theirs, and the recorder pauses.
AT_ONCE = 50
BYTES_AT_ONCE = 4_000_000

_postponed: dict[Path, float] = {}  # Entries that the database was busy for, and when to try them again.


def run() -> None:
    """Until SIGTERM or SIGINT, and then while the relay finishes its calls."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    is_working, recovered_at = True, 0.0
    while not stopping.is_set():
        if recovers := time.monotonic() - recovered_at > RECOVER_SECONDS:
            recovered_at = time.monotonic()
        is_working = _pass(recovers=recovers, was_working=is_working)
        time.sleep(POLL_SECONDS)
    deadline = time.monotonic() + GRACE_SECONDS
    while is_working and spool.has_entries() and time.monotonic() < deadline:
        is_working = _pass(recovers=True, was_working=True)
        time.sleep(POLL_SECONDS / 10)
    if is_working:
        tally.write()


def record_waiting() -> None:
    """Raises if the database is down."""
    paths, now = spool.paths(spool.READY), time.monotonic()
    for path in _postponed.keys() - paths:
        del _postponed[path]
    for group in _groups([path for path in paths if _postponed.get(path, 0) <= now]):
        _record(group)


def record_now(user_id: str) -> None:
    """Record this user's ended calls in this machine's spool, or wait for whoever is doing so.

    It uses the ORM, and raises if the database is down or busy. Hold no lock while you call it.
    """
    for group in _groups(spool.paths(spool.READY, user_id)):
        _record(group, wait=True)


def _pass(*, recovers: bool, was_working: bool) -> bool:
    try:
        if recovers:
            spool.recover()
            if settings.RETENTION_DAYS:
                spool.delete_bad(older_than=settings.RETENTION_DAYS * 86_400)
        record_waiting()
        status.report()
    except (DatabaseError, OSError) as error:
        if was_working:
            logger.warning("Calls wait in the gateway's spool: %s", without_values(str(error)))
        connection.close()
        return False
    close_old_connections()
    return True


def _groups(paths: Sequence[Path]) -> Iterator[list[Path]]:
    group: list[Path] = []
    size = 0
    for path in paths:
        group.append(path)
        size += spool.size_of(path)
        if len(group) == AT_ONCE or size > BYTES_AT_ONCE:
            yield group
            group, size = [], 0
    if group:
        yield group


def _record(paths: Sequence[Path], *, wait: bool = False) -> None:
    with ExitStack() as claims:
        entries: dict[Path, Entry] = {}
        for path in paths:
            try:
                if file := claims.enter_context(spool.claim(path, wait=wait)):
                    entries[path] = Entry.read(file)
            except Exception as error:
                _set_aside(path, error)
        if entries:
            _record_claimed(entries, is_awaited=wait)


def _record_claimed(entries: dict[Path, Entry], *, is_awaited: bool) -> None:
    """Together if that works, and otherwise one by one."""
    if len(entries) > 1 and _try(entries, is_awaited=is_awaited) is None:
        return
    postponed = 0
    for path, entry in entries.items():
        if (error := _try({path: entry}, is_awaited=is_awaited)) is None:
            continue
        if not recording.may_pass(error):
            _set_aside(path, error)
            continue
        _postponed[path] = time.monotonic() + RETRY_SECONDS
        if (postponed := postponed + 1) == MOST_POSTPONED:
            raise error
        logger.warning("A call in the gateway's spool will be tried again (%s).", type(error).__name__)


def _try(entries: dict[Path, Entry], *, is_awaited: bool) -> Exception | None:
    """Raises where no other entry would fare better, or a bot is waiting."""
    try:
        recording.record(list(entries.values()))
    except Exception as error:
        if recording.may_pass(error) and (is_awaited or not _database_answers()):
            raise
        return error
    for path in entries:
        path.unlink(missing_ok=True)
    return None


def _set_aside(path: Path, error: Exception) -> None:
    logger.error("The spool entry %s could not be recorded, and is set aside.", path.name, exc_info=error)
    spool.move(path, spool.BAD)


def _database_answers() -> bool:
    with suppress(DatabaseError):
        close_old_connections()
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
        return True
    return False
