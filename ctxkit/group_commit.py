"""Threads that wait for SQLite's write lock at the same time share one transaction.

Most of a small write's cost is its statements and its commit, and a group pays for those once. The first
thread to come writes for all who join it while it waits, so nobody waits in order that a group may fill.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from django.db import connection, transaction

from ctxkit import write_queue

Item = TypeVar("Item")
Result = TypeVar("Result")


class _RolledBack(Exception):
    """The group's write failed, perhaps for one item alone."""


@dataclass
class _Group(Generic[Item, Result]):
    items: list[Item] = field(default_factory=list)
    size: int = 0
    is_open: bool = True
    results: Future[Sequence[Result]] = field(default_factory=Future)


class GroupCommit(Generic[Item, Result]):
    """`write` gives a result for each item. It must be safe to call again after a rollback."""

    def __init__(self, write: Callable[[list[Item]], Sequence[Result]], max_size: int) -> None:
        self._write, self._max_size = write, max_size
        self._lock = threading.Lock()
        self._newest: _Group[Item, Result] = _Group(is_open=False)

    def run(self, item: Item, size: int) -> Result:
        """Return once the item is committed. On PostgreSQL, where writers run side by side, it goes alone."""
        if connection.vendor == "sqlite" and not connection.in_atomic_block and size <= self._max_size:
            group, index = self._join(item, size)
            if index == 0:
                self._lead(group)
            with suppress(_RolledBack):
                return group.results.result()[index]
        return self._write([item])[0]

    def _join(self, item: Item, size: int) -> tuple[_Group[Item, Result], int]:
        with self._lock:
            if not self._newest.is_open or self._newest.size + size > self._max_size:
                self._newest = _Group()
            self._newest.items.append(item)
            self._newest.size += size
            return self._newest, len(self._newest.items) - 1

    def _lead(self, group: _Group[Item, Result]) -> None:
        has_begun = False
        failure: Exception = _RolledBack()
        try:
            with write_queue.atomic():
                has_begun = True
                self._close(group)
                # Before the write's own callbacks, which may be slow.
                transaction.on_commit(lambda: group.results.set_result(results))
                results = self._write(group.items)
        except Exception as error:
            if group.results.done():
                raise
            if not has_begun:  # The lock could not be had, so trying alone would only double the wait.
                failure = error
        finally:
            self._close(group)
            if not group.results.done():
                group.results.set_exception(failure)

    def _close(self, group: _Group[Item, Result]) -> None:
        with self._lock:
            group.is_open = False
