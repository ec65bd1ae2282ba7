"""Caches in a process's memory, for values that hold users' text.

    rendered: Cache[str, str] = Cache(max_bytes=20_000_000)
    html = rendered.get_or_set(text, lambda: render(text))

`clear_everywhere` records a clearing in the database. A thread in each process looks for one every few
seconds, so that an idle process drops its copies too. A key that is the input itself, as above, is never
stale. Code whose keys name rows calls `refresh` before it reads.
"""

import logging
import re
import threading
import time
import urllib.parse
from collections.abc import Callable, Hashable
from typing import Any, Generic, NamedTuple, TypeVar
from uuid import UUID
from weakref import WeakSet

from cachetools import TTLCache
from celery.signals import task_postrun, task_prerun
from django.conf import settings
from django.core.signals import request_finished, request_started
from django.db import Error as DatabaseError
from django.db import connection, transaction

from ctxkit.models import CacheClearing
from ctxkit.sizes import deep_size

logger = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

ENTRY_BYTES = 400  # What the cache's own tables take for each entry.


class _Entry(NamedTuple):
    value: Any
    size: int


class _Process:
    lock = threading.RLock()
    caches: "WeakSet[Cache[Any, Any]]" = WeakSet()
    clearings: frozenset[UUID] = frozenset()  # As last read from the database.
    times_cleared = 0
    watcher: threading.Thread | None = None


class _Work(threading.local):
    """The request or task that this thread is running."""

    times_cleared: int | None = None  # When it began.


_work = _Work()


class Cache(Generic[K, V]):
    """Thread-safe. When it is full, the entries that were used longest ago go first."""

    def __init__(self, max_bytes: int, seconds: float = 600) -> None:
        self._entries: TTLCache[K, _Entry] = TTLCache(max_bytes, seconds, getsizeof=lambda entry: entry.size)
        with _Process.lock:
            _Process.caches.add(self)

    @property
    def size(self) -> int:
        """In bytes."""
        with _Process.lock:
            return int(self._entries.currsize)

    def get(self, key: K) -> V | None:
        with _Process.lock:
            entry = self._entries.get(key)
        return entry.value if entry else None

    def pop(self, key: K) -> V | None:
        with _Process.lock:
            entry = self._entries.pop(key, None)
        return entry.value if entry else None

    def set(self, key: K, value: V, *, size: int | None = None, read_after: int | None = None) -> None:
        """Store a value, unless it is larger than the cache or may have been read before a clearing.

        `size` is in bytes, and is measured if it is not given. `read_after` is what `refresh` returned before
        the value was read. Without it, the start of the current request or task counts.
        """
        size = ENTRY_BYTES + (deep_size(key, value) if size is None else size)
        read_after = _work.times_cleared if read_after is None else read_after
        with _Process.lock:
            if size <= self._entries.maxsize and read_after in (None, _Process.times_cleared):
                self._entries[key] = _Entry(value, size)
            else:
                self._entries.pop(key, None)

    def get_or_set(self, key: K, make: Callable[[], V]) -> V:
        value = self.get(key)
        if value is None:
            value = make()
            self.set(key, value)
        return value

    def clear(self) -> None:
        with _Process.lock:
            self._entries.clear()

    def expire(self) -> None:
        with _Process.lock:
            self._entries.expire()


def clear_everywhere() -> None:
    """Empty every cache in every process. Call it in the transaction that changes or deletes the text."""
    with transaction.atomic():
        # Transactions that shared one row would wait for each other, while each holds a user's lock.
        earlier = list(CacheClearing.objects.select_for_update(skip_locked=True).values_list("pk", flat=True))
        CacheClearing.objects.filter(pk__in=earlier).delete()
        CacheClearing.objects.create()
    transaction.on_commit(refresh, robust=True)


def refresh() -> int:
    """Empty this process's caches if that has been asked for, and return how often it has. One query."""
    clearings = frozenset(CacheClearing.objects.values_list("pk", flat=True))
    with _Process.lock:
        if clearings != _Process.clearings:
            _Process.clearings = clearings
            _Process.times_cleared += 1
            for cache in _Process.caches:
                cache.clear()
            re.purge()  # It keeps the patterns that were made of searches and keywords.
            # It keeps the addresses that were in messages and requests.
            urllib.parse.clear_cache()  # type: ignore[attr-defined]
        return _Process.times_cleared


def _watch() -> None:
    while True:
        try:
            refresh()
        except DatabaseError as error:
            logger.debug("The database cannot say whether caches must be emptied: %s", error)
        finally:
            connection.close_if_unusable_or_obsolete()
        with _Process.lock:
            for cache in _Process.caches:
                cache.expire()
        time.sleep(settings.CACHE_CHECK_SECONDS)


def _begin_work(**signal: Any) -> None:
    """The watcher starts here, and not on import, since a thread does not survive a server's fork."""
    with _Process.lock:
        _work.times_cleared = _Process.times_cleared
        if settings.CACHE_CHECK_SECONDS and not (_Process.watcher and _Process.watcher.is_alive()):
            _Process.watcher = threading.Thread(target=_watch, name="cache-watcher", daemon=True)
            _Process.watcher.start()


def _end_work(**signal: Any) -> None:
    _work.times_cleared = None


request_started.connect(_begin_work)
request_finished.connect(_end_work)
task_prerun.connect(_begin_work)
task_postrun.connect(_end_work)
