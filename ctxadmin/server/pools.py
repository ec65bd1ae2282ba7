"""A pool of threads for each kind of request, so that no kind can keep another waiting."""

import asyncio
import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from django.conf import settings
from django.db import connection

from ctxadmin import errors
from ctxadmin.operations import health
from ctxadmin.server.protocol import Response
from ctxkit import waiting
from ctxkit.errors import Refused

MAX_QUEUE_SECONDS = 60
MAX_MODEL_QUEUE_SECONDS = 300  # Hundreds that arrive at once take a while to prepare on a small machine.
CALLS_A_MODEL = re.compile(r"POST (/api/v1)?/conversations/[^/]+/(chat|try/|context/count/)")


class Pool:
    def __init__(self, name: str, threads: int, queue_seconds: float = MAX_QUEUE_SECONDS) -> None:
        self._executor = ThreadPoolExecutor(threads, thread_name_prefix=name)
        self._queue_seconds = queue_seconds

    async def run(self, handle: Callable[[], Response]) -> Response:
        """Call `handle` in a thread, or refuse the request if no thread is free in time."""
        work = self._executor.submit(handle)
        # Work that has begun cannot be cancelled, so this ends only a wait for a thread.
        timer = asyncio.get_running_loop().call_later(self._queue_seconds, work.cancel)
        try:
            return await asyncio.wrap_future(work)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise self._busy() from None
        finally:
            timer.cancel()

    def _busy(self) -> Refused:
        return Refused(f"The server is busy: the request waited {self._queue_seconds:g} seconds.", status=503)


class ModelPool(Pool):
    """For requests that wait for a model. Each has a thread, but only a few of them compute at a time."""

    def __init__(self, threads: int, running: int) -> None:
        super().__init__("model", threads, MAX_MODEL_QUEUE_SECONDS)
        self._slots = threading.Semaphore(running)
        self._limit, self._count = threads, 0

    async def run(self, handle: Callable[[], Response]) -> Response:
        if self._count >= self._limit:
            raise Refused(
                f"{self._count} requests are waiting for Claude; the limit is {self._limit}.", status=429
            )
        self._count += 1
        try:
            return await super().run(lambda: self._run_in_slot(handle))
        finally:
            self._count -= 1

    def _run_in_slot(self, handle: Callable[[], Response]) -> Response:
        if not self._slots.acquire(timeout=self._queue_seconds):
            raise self._busy()
        try:
            with waiting.holding(self._slots):
                return handle()
        finally:
            self._slots.release()
            connection.close()  # Otherwise each of these threads would keep one to SQLite.


class Pools:
    def __init__(self) -> None:
        self._api = Pool("api", settings.WEB_THREADS)
        self._pages = Pool("page", settings.PAGE_THREADS)
        self._model = ModelPool(settings.MAX_MODEL_REQUESTS, settings.RUNNING_MODEL_REQUESTS)
        self._health = Pool("health", 1, health.TIMEOUT_SECONDS)

    def for_request(self, method: str, path: str) -> Pool:
        if CALLS_A_MODEL.fullmatch(f"{method} {path}"):
            return self._model
        if path.startswith(errors.API_PREFIXES):
            return self._api
        return self._health if path == health.PATH else self._pages
