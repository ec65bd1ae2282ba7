"""Feeds the spool to the writer. An entry is deleted after its commit, and is safe to record again."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from django.db import InterfaceError, OperationalError, close_old_connections

from conversations.recording.calls import record_calls
from ctxadmin.gateway import admission, modes, reading, spool
from ctxadmin.gateway.entries import Entry
from ctxadmin.gateway.routes import Route

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5
AT_ONCE = 50


def run() -> None:
    while True:
        try:
            spool.recover()
            record_waiting()
        except (OperationalError, InterfaceError) as error:
            logger.warning("Calls wait in the spool: %s", error)
        close_old_connections()
        time.sleep(POLL_SECONDS)


def record_waiting() -> None:
    paths = spool.paths(spool.READY)
    for start in range(0, len(paths), AT_ONCE):
        _record(paths[start : start + AT_ONCE])


def record_now(user_id: str) -> None:
    """Return once this user's ended calls in this machine's spool are in the database. It uses the ORM."""
    _record(spool.paths(spool.READY, user_id), wait=True)


def _record(paths: Sequence[Path], *, wait: bool = False) -> None:
    with ExitStack() as claims:
        files = {path: file for path in paths if (file := claims.enter_context(spool.claim(path, wait=wait)))}
        for path, file in files.items():
            entry, recorded = Entry.read(file), None
            if entry.route is Route.MESSAGE:
                call = reading.validated(reading.fields_of(entry))
                [recorded] = record_calls([call], is_sample=entry.is_sample)
            admission.recorded([(entry, recorded)])
            modes.recorded([(entry, recorded)])
            path.unlink()
