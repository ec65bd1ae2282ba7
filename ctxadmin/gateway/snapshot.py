"""What the relay needs from the database. A thread reads it again and again, and keeps it through an outage.

To add to it, at the top level of a module that the relay imports:

    blocking = snapshot.Part(read_blocking_budgets)   # A function with no arguments, which may use the ORM.
    blocking.get()                                    # On the event loop. It never waits.

A value is also pickled to the data folder, for a relay that starts while the database is down.
"""

import logging
import pickle
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, Generic, TypeVar

from django.conf import settings
from django.db import close_old_connections

from ctxadmin import __version__
from ctxadmin.db import timeouts
from ctxadmin.errors import is_outage

logger = logging.getLogger(__name__)

REFRESH_SECONDS = 2
READ_SECONDS = 5

T = TypeVar("T")


class NeverRead(Exception):
    """The database has not answered since this process started, and no copy was saved."""


class Part(Generic[T]):
    def __init__(self, read: Callable[[], T]) -> None:
        self._read = read
        self._name = f"{read.__module__}.{read.__name__}"
        self._value: tuple[T] | None = None
        self._saved = b""
        self._lock = threading.Lock()
        self.is_stale = False
        _parts.append(self)

    def get(self) -> T:
        if self._value is None:
            raise NeverRead(self._name)
        return self._value[0]

    def refresh(self) -> None:
        with self._lock:
            try:
                with timeouts.limit(READ_SECONDS):
                    self._value = (self._read(),)
            except Exception as error:
                if not self.is_stale:
                    message = "%s failed, so the gateway goes by what it last read."
                    logger.warning(message, self._name, exc_info=not is_outage(error))
                self.is_stale = True
            else:
                self.is_stale = False
                self._save()

    def restore(self) -> None:
        with suppress(Exception):  # Unpickling a damaged file can raise anything.
            self._value = (pickle.loads(self._path.read_bytes()),)

    @property
    def _path(self) -> Path:
        return _folder() / f"{__version__}-{self._name}"

    def _save(self) -> None:
        data = pickle.dumps(self.get())
        if data != self._saved or not self._path.exists():
            with suppress(OSError):
                _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
                with NamedTemporaryFile(dir=_folder()) as draft:
                    Path(draft.name).write_bytes(data)
                    (finished := Path(f"{draft.name}.whole")).hardlink_to(draft.name)
                    finished.replace(self._path)
                self._saved = data


_parts: list[Part[Any]] = []


def start() -> None:
    """Read each part, and go on doing so in a thread."""

    def work() -> None:
        while True:
            close_old_connections()
            time.sleep(REFRESH_SECONDS)
            refresh()

    for part in _parts:
        part.restore()
    for part in _parts:
        part.refresh()
        if part.is_stale and is_saved():
            break  # Each of the others would wait for the database too.
    close_old_connections()
    threading.Thread(target=work, name="snapshot", daemon=True).start()


def refresh() -> None:
    for part in _parts:
        try:
            part.refresh()
        except Exception:
            logger.exception("A part of the gateway's snapshot could not be saved.")


def is_saved() -> bool:
    """Whether this version has run here, and so has migrated the database."""
    return any(_folder().glob(f"{__version__}-*"))


def delete_saved() -> None:
    """Budgets name users. A relay that is running saves its values again."""
    for path in _folder().glob("*"):
        path.unlink(missing_ok=True)


def _folder() -> Path:
    return Path(settings.GATEWAY_DIR, "snapshot")
