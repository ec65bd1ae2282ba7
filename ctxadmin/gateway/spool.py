"""The calls that are not yet in the database, one file each, in the data folder.

    open/     Calls in flight. The relay holds a lock on each, which the system frees if it is killed.
    ready/    Calls that have ended. Whoever records one locks it, and deletes it after the commit.
    bad/      Entries that could not be recorded.

A file's name is its call's start in nanoseconds, a hash of its user, and its call's id.
"""

import fcntl
import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from django.conf import settings

STATES = OPEN, READY, BAD = "open", "ready", "bad"
BLOCK_BYTES = 4096  # The least that a file takes on a disk.
NEW_SECONDS = 60


def folder(state: str) -> Path:
    return Path(settings.GATEWAY_DIR, state)


def create() -> None:
    for state in STATES:
        folder(state).mkdir(mode=0o700, parents=True, exist_ok=True)


def check_writable() -> None:
    """Raises `OSError` otherwise."""
    with TemporaryFile(dir=settings.GATEWAY_DIR, buffering=0) as file:
        file.write(bytes(BLOCK_BYTES))


def move(path: Path, state: str) -> None:
    folder(state).mkdir(mode=0o700, exist_ok=True)
    with suppress(FileNotFoundError):
        path.rename(folder(state) / path.name)


def paths(state: str, user_id: str | None = None) -> list[Path]:
    """Oldest first."""
    root, mark = folder(state), "" if user_id is None else f"-{_hash(user_id)}-"
    return [root / name for name in sorted(name for name in _names(root) if mark in name)]


def has_entries() -> bool:
    return bool(_names(folder(OPEN)) or _names(folder(READY)))


class Writer:
    """An entry in the making. What `append` has returned from outlives the process."""

    def __init__(self, call_id: str, user_id: str, frames: bytes) -> None:
        self._name = f"{time.time_ns()}-{_hash(user_id)}-{call_id}"
        self._path = folder(OPEN) / self._name
        self._file = self._path.open("xb", buffering=0)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX)
            self.append(frames)
        except OSError:
            self._path.unlink()
            self._file.close()
            raise

    def append(self, frames: bytes) -> None:
        while frames:
            frames = frames[self._file.write(frames) :]

    def finish(self) -> None:
        with self._file:
            self._path.rename(folder(READY) / self._name)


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
                        move(path, READY)
            elif time.time() - stat.st_mtime > NEW_SECONDS:  # A new one may not be locked yet.
                path.unlink()


def delete_bad(*, older_than: float | None = None, naming: str = "") -> int:
    """Delete the entries that were set aside and are so many seconds old, or that hold a user's id."""
    theirs = set(paths(BAD, naming)) if naming else set()
    spellings = {json.dumps(naming, ensure_ascii=each).encode() for each in (True, False)}
    deleted = 0
    for path in paths(BAD):
        with suppress(FileNotFoundError, IsADirectoryError):
            is_old = older_than is not None and time.time() - path.stat().st_mtime >= older_than
            if is_old or path in theirs or (naming and any(map(path.read_bytes().__contains__, spellings))):
                path.unlink()
                deleted += 1
    return deleted


@dataclass(frozen=True)
class Contents:
    in_flight: int = 0
    waiting: int = 0
    bad: int = 0
    size: int = 0
    oldest: float | None = None
    """Since when an entry has been waiting."""


class Gauge:
    """Measures the spool, and syncs to disk each entry that it finds waiting for the second time."""

    def __init__(self) -> None:
        self._ended: dict[str, tuple[int, float]] = {}  # Each one's size, and when it was first seen.
        self._unsynced: set[str] = set()

    def measure(self) -> Contents:
        roots = {state: folder(state) for state in STATES}
        names = {state: _names(root) for state, root in roots.items()}
        _sync(roots[READY], self._unsynced.intersection(names[READY]))
        self._unsynced = set(names[READY]) - self._ended.keys()
        self._ended = {
            name: self._ended.get(name) or (size_of(roots[state] / name), time.time())
            for state in (READY, BAD)
            for name in names[state]
        }
        size = sum(size for size, _ in self._ended.values())
        size += sum(size_of(roots[OPEN] / name) for name in names[OPEN])
        oldest = min((self._ended[name][1] for name in names[READY]), default=None)
        return Contents(len(names[OPEN]), len(names[READY]), len(names[BAD]), size, oldest)


def _sync(root: Path, names: set[str]) -> None:
    for path in [*(root / name for name in names), root] if names else []:
        with suppress(FileNotFoundError):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _names(root: Path) -> list[str]:
    try:
        with os.scandir(root) as found:
            return [each.name for each in found if not each.name.startswith(".")]
    except (FileNotFoundError, NotADirectoryError):
        return []


def size_of(path: Path) -> int:
    try:
        return -(-path.stat().st_size // BLOCK_BYTES) * BLOCK_BYTES
    except FileNotFoundError:
        return 0


def _hash(user_id: str) -> str:
    return hashlib.sha256(user_id.encode(errors="replace")).hexdigest()[:24]
