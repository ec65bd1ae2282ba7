"""The anthropic SDK middleware that records calls."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from functools import partial
from typing import Any

import httpx2
from anthropic import APIRequest, APIResponse, AsyncAPIResponse, AsyncCallNext, CallNext, Middleware

from ctxadmin_client import records
from ctxadmin_client.attempt import Attempt
from ctxadmin_client.batches import Batches
from ctxadmin_client.body_copy import BodyCopy
from ctxadmin_client.labels import Labels, current
from ctxadmin_client.outbox import Outbox, logger

Handler = Callable[[Attempt], None]

_BATCH_RESULTS = re.compile(r"/v1/messages/batches/([^/]+)/results$")


class Recorder(Middleware):
    """Records each attempt at a Messages API call, whether sync, async or streamed, and batch results."""

    def __init__(self, outbox: Outbox, defaults: Labels, batch_bytes: int) -> None:
        self._outbox = outbox
        self._defaults = defaults
        self._batches = Batches(batch_bytes)
        self._open: dict[Attempt, Handler] = {}

    def handle(self, request: APIRequest, call_next: CallNext) -> APIResponse[Any]:
        if (handler := self._handler(request)) is None:
            return call_next(request)
        with self._recording(request, handler) as attempt:
            response = call_next(request)
        self._read_response(attempt, response, handler)
        return response

    async def handle_async(self, request: APIRequest, call_next: AsyncCallNext) -> AsyncAPIResponse[Any]:
        if (handler := self._handler(request)) is None:
            return await call_next(request)
        with self._recording(request, handler) as attempt:
            response = await call_next(request)
        self._read_response(attempt, response, handler)
        return response

    def labels(self, given: Labels | None = None) -> Labels:
        """The labels of a call that starts here and now."""
        return (given.within(current()) if given else current()).within(self._defaults)

    def record(
        self, labels: Labels, request: object, response: object, error: object, known: records.Json
    ) -> None:
        with self._never_raising():
            fields = {
                **known,
                "response": None if response is None else records.response_from_sdk(response),
                "error": records.error_from_sdk(error),
            }
            started_at = datetime.now(timezone.utc) - timedelta(milliseconds=known["latency_ms"] or 0)
            self._outbox.put(
                records.make_call(self.labels(labels), started_at, records.from_sdk(request), fields)
            )

    def finish_open_calls(self) -> None:
        """Record the streams that are still open, as far as they came."""
        for attempt in list(self._open):
            self._finish(attempt)

    def _handler(self, request: APIRequest) -> Handler | None:
        """What to do once this request's response has been read."""
        path = request.path
        if request.method.lower() != "post":
            results = _BATCH_RESULTS.search(path)
            return partial(self._send_results, results[1]) if results else None
        if path.endswith("/v1/messages/batches"):
            return self._remember_batch
        return self._send_call if path.endswith("/v1/messages") else None

    @contextmanager
    def _recording(self, request: APIRequest, handler: Handler) -> Iterator[Attempt]:
        attempt = Attempt(request, self.labels())
        try:
            yield attempt
        except Exception as error:
            attempt.fail(error)
            with self._never_raising():
                handler(attempt)
            raise

    def _read_response(
        self, attempt: Attempt, response: APIResponse[Any] | AsyncAPIResponse[Any], handler: Handler
    ) -> None:
        with self._never_raising():
            http = response.http_response
            attempt.status = http.status_code
            if http.is_closed:
                attempt.chunks.append(http.content)
                handler(attempt)
            else:
                # The copy is of the bytes before they are decompressed.
                attempt.headers = httpx2.Headers(http.headers)
                self._open[attempt] = handler
                http.stream = BodyCopy(http.stream, attempt, self._finish)

    def _finish(self, attempt: Attempt) -> None:
        if handler := self._open.pop(attempt, None):  # Or else it was recorded when the client closed.
            with self._never_raising():
                handler(attempt)

    def _send_call(self, attempt: Attempt) -> None:
        self._outbox.put(attempt.as_call())

    def _remember_batch(self, attempt: Attempt) -> None:
        if attempt.status == 200:
            for _ in range(self._batches.remember(attempt)):
                self._outbox.count_shortening("their batch did not fit in the buffer")

    def _send_results(self, batch_id: str, attempt: Attempt) -> None:
        if attempt.status == 200:
            for call in self._batches.calls(batch_id, attempt):
                self._outbox.put(call)

    @contextmanager
    def _never_raising(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            logger.debug("Could not record a call", exc_info=True)
            self._outbox.count_drop("it could not be read", repr(error))
