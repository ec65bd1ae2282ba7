"""Copy a response's body as the bot reads it, without reading ahead of the bot."""

import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import httpx2

from ctxadmin_client.attempt import Attempt


class BodyCopy(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """Calls `finished` once: when the body is closed, or when the bot lets go of it unclosed."""

    def __init__(self, body: Any, attempt: Attempt, finished: Callable[[Attempt], None]) -> None:
        self._body = body
        self._attempt = attempt
        self._finish = weakref.finalize(self, finished, attempt)

    def __getattr__(self, name: str) -> Any:
        # httpx and the SDK's tracing keep state of their own on the body.
        return getattr(self._body, name)

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._body:
                self._attempt.receive(chunk)
                yield chunk
        except Exception as error:
            self._attempt.fail(error)
            raise

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._body:
                self._attempt.receive(chunk)
                yield chunk
        except Exception as error:
            self._attempt.fail(error)
            raise

    def close(self) -> None:
        self._finish()
        self._body.close()

    async def aclose(self) -> None:
        self._finish()
        await self._body.aclose()
