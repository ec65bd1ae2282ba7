"""The anthropic SDK middleware that records calls, and the block that says whose they are."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import httpx2
from anthropic import APIRequest, APIResponse, AsyncAPIResponse, AsyncCallNext, CallNext, Middleware

from ctxadmin_client.attempt import Attempt, Labels
from ctxadmin_client.outbox import Outbox, logger
from ctxadmin_client.tap import Tap

_labels: ContextVar[Labels | None] = ContextVar("ctxadmin_labels", default=None)


@contextmanager
def conversation(user_id: object, session_id: object = None, *, app: str | None = None) -> Iterator[None]:
    """Calls that start inside this block, in this thread or task, belong to this user and session."""
    outer = _labels.get()
    _labels.set(Labels(str(user_id), None if session_id is None else str(session_id), app))
    try:
        yield
    finally:
        # Not `reset`, which raises when a web framework resumes a generator in another context.
        _labels.set(outer)


class Recorder(Middleware):
    """Records each attempt at a Messages API call, whether sync, async or streamed."""

    def __init__(self, outbox: Outbox, app: str | None = None) -> None:
        self._outbox = outbox
        self._app = app
        self._open: set[Attempt] = set()

    def handle(self, request: APIRequest, call_next: CallNext) -> APIResponse[Any]:
        if not _is_model_call(request):
            return call_next(request)
        with self._recording(request) as attempt:
            response = call_next(request)
        self._follow(attempt, response)
        return response

    async def handle_async(self, request: APIRequest, call_next: AsyncCallNext) -> AsyncAPIResponse[Any]:
        if not _is_model_call(request):
            return await call_next(request)
        with self._recording(request) as attempt:
            response = await call_next(request)
        self._follow(attempt, response)
        return response

    def finish_open_calls(self) -> None:
        """Record the streams that are still open, as far as they came."""
        for attempt in list(self._open):
            self._finish(attempt)

    @contextmanager
    def _recording(self, request: APIRequest) -> Iterator[Attempt]:
        labels = _labels.get() or Labels()
        attempt = Attempt(request, replace(labels, app=labels.app or self._app))
        try:
            yield attempt
        except Exception as error:
            attempt.fail(error)
            self._send(attempt)
            raise

    def _follow(self, attempt: Attempt, response: APIResponse[Any] | AsyncAPIResponse[Any]) -> None:
        with self._never_raising():
            http = response.http_response
            attempt.status = http.status_code
            if http.is_closed:
                attempt.chunks.append(http.content)
                self._send(attempt)
            else:
                # The tap sees the bytes before they are decompressed.
                attempt.headers = httpx2.Headers(http.headers)
                self._open.add(attempt)
                http.stream = Tap(http.stream, attempt, self._finish)

    def _finish(self, attempt: Attempt) -> None:
        try:
            self._open.remove(attempt)
        except KeyError:  # It was recorded when the client closed.
            return
        self._send(attempt)

    def _send(self, attempt: Attempt) -> None:
        with self._never_raising():
            self._outbox.put(attempt.as_call())

    @contextmanager
    def _never_raising(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            logger.debug("Could not record a call", exc_info=True)
            self._outbox.count_drop("it could not be read", repr(error))


def _is_model_call(request: APIRequest) -> bool:
    return request.method.lower() == "post" and request.path.endswith("/v1/messages")
