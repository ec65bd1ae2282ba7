"""One deadline for a block of HTTP calls. An httpx timeout alone restarts with each retry and each read."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import httpx2

_deadline: ContextVar[float | None] = ContextVar("http_deadline", default=None)


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """In this block, a client that has the `event_hooks` times out once `seconds` have passed in all."""
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def event_hooks() -> dict[str, list[Callable[..., Any]]]:
    return {"request": [_shorten_timeouts], "response": [_watch_body]}


def seconds_left() -> float | None:
    deadline = _deadline.get()
    return None if deadline is None else deadline - time.monotonic()


def _check() -> float | None:
    if (left := seconds_left()) is not None and left <= 0:
        raise httpx2.ReadTimeout("The deadline has passed.")
    return left


def _shorten_timeouts(request: httpx2.Request) -> None:
    if left := _check():
        timeouts = request.extensions["timeout"]
        request.extensions["timeout"] = {step: min(limit or left, left) for step, limit in timeouts.items()}


def _watch_body(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.SyncByteStream)
    response.stream = _WatchedStream(response.stream)


class _WatchedStream(httpx2.SyncByteStream):
    def __init__(self, stream: httpx2.SyncByteStream) -> None:
        self._stream = stream

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            _check()
            yield chunk

    def close(self) -> None:
        self._stream.close()
