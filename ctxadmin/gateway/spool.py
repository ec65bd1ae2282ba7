"""The calls that are not yet in the database, one file each, in the data folder.

    open/     Calls in flight. The relay holds a lock on each, which the system frees if it is killed.
    ready/    Calls that have ended. Whoever records one locks it, and deletes it after the commit.
    bad/      Entries that could not be recorded.

A file's name is its call's start in nanoseconds, a hash of its user, and its call's id.
"""

import fcntl
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from django.conf import settings

OPEN, READY, BAD = "open", "ready", "bad"
BLOCK_BYTES = 4096  # The least that a file takes on a disk.
NEW_SECONDS = 60


def folder(state: str) -> Path:
    return Path(settings.GATEWAY_DIR, state)


def create() -> None:
    for state in (OPEN, READY, BAD):
        folder(state).mkdir(mode=0o700, parents=True, exist_ok=True)


def paths(state: str, user_id: str | None = None) -> list[Path]:
    """Oldest first."""
    root, mark = folder(state), "" if user_id is None else f"-{_hash(user_id)}-"
    return [root / name for name in sorted(name for name in _names(root) if mark in name)]


def has_entries() -> bool:
    return bool(_names(folder(OPEN)) or _names(folder(READY)))


class Writer:
    """An entry in the making. What `append` has returned from outlives the process."""

    def __init__(self, call_id: str, user_id: str) -> None:
        self._name = f"{time.time_ns()}-{_hash(user_id)}-{call_id}"
        self._file = (folder(OPEN) / self._name).open("xb")
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def append(self, frames: bytes) -> None:
        self._file.write(frames)
        self._file.flush()

    def finish(self) -> None:
        with self._file:
            (folder(OPEN) / self._name).rename(folder(READY) / self._name)

    def discard(self) -> None:
        (folder(OPEN) / self._name).unlink(missing_ok=True)
        with suppress(OSError):
            self._file.close()


@contextmanager
def claim(path: Path, *, wait: bool = False) -> Iterator[IO[bytes] | None]:
    """The entry's file, locked. None if it is gone, or another has it and `wait` is false."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        yield None
        return
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            is_ours = path.exists()
        except BlockingIOError:
            is_ours = False
        yield file if is_ours else None


def recover() -> None:
    """Make ready the entries of a relay that was killed."""
    for path in paths(OPEN):
        with suppress(FileNotFoundError):
            stat = path.stat()
            if stat.st_size:
                with claim(path) as file:
                    if file:
                        path.rename(folder(READY) / path.name)
            elif time.time() - stat.st_mtime > NEW_SECONDS:  # A new one may not be locked yet.
                path.unlink()


@dataclass(frozen=True)
class Contents:
    in_flight: int = 0
    waiting: int = 0
    bad: int = 0
    size: int = 0
    oldest: float | None = None
    """When the call that has waited longest began."""


class Gauge:
    """Measures the spool. An entry that has ended is looked at once, so a long backlog stays cheap."""

    def __init__(self) -> None:
        self._sizes: dict[str, int] = {}

    def measure(self) -> Contents:
        roots = {state: folder(state) for state in (OPEN, READY, BAD)}
        names = {state: _names(root) for state, root in roots.items()}
        self._sizes = {
            name: self._sizes.get(name) or _size(roots[state] / name)
            for state in (READY, BAD)
            for name in names[state]
        }
        size = sum(self._sizes.values()) + sum(_size(roots[OPEN] / name) for name in names[OPEN])
        start = min(names[READY], default="").partition("-")[0]
        oldest = int(start) / 1e9 if start.isdecimal() else None
        return Contents(len(names[OPEN]), len(names[READY]), len(names[BAD]), size, oldest)


def _names(root: Path) -> list[str]:
    try:
        with os.scandir(root) as found:
            return [each.name for each in found if not each.name.startswith(".")]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _size(path: Path) -> int:
    try:
        return -(-path.stat().st_size // BLOCK_BYTES) * BLOCK_BYTES
    except FileNotFoundError:
        return 0


def _hash(user_id: str) -> str:
    return hashlib.sha256(user_id.encode(errors="replace")).hexdigest()[:24]
