"""Receive a request's body on the event loop, so that a slow sender holds no thread."""

import asyncio
import io
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from django.conf import settings

from ctxadmin import incoming
from ctxadmin.server.protocol import Receive
from ctxkit.errors import Refused

MIN_BYTES_PER_SECOND = 4000
IN_MEMORY_BYTES = 256 * 1024  # A larger body goes to a temporary file.
MAX_ON_DISK_BYTES = 2_000_000_000


class Sender:
    """The client's side of one request. It may pause for CLIENT_TIMEOUT_SECONDS, and may not trickle."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._seconds_left: float = settings.CLIENT_TIMEOUT_SECONDS
        self._is_finished = False

    async def read(self) -> bytes:
        """The next part of the body, or nothing at its end."""
        clock, limit = asyncio.get_running_loop().time, settings.CLIENT_TIMEOUT_SECONDS
        chunk = b""
        while not (chunk or self._is_finished):
            deadline = clock() + self._seconds_left
            try:
                async with asyncio.timeout_at(deadline):
                    message = await self._receive()
            except TimeoutError:
                raise Refused(
                    f"The body paused for {limit:g} seconds, "
                    f"or came at under {MIN_BYTES_PER_SECOND:,} bytes a second.",
                    status=408,
                ) from None
            if message["type"] == "http.disconnect":
                raise Refused("The connection closed before the body was complete.")
            chunk, self._is_finished = message.get("body", b""), not message.get("more_body")
            self._seconds_left = min(limit, deadline - clock() + len(chunk) / MIN_BYTES_PER_SECOND)
        return chunk


class Spool:
    """The bodies that one process holds."""

    def __init__(self) -> None:
        self._on_disk = 0

    @asynccontextmanager
    async def receive(self, sender: Sender) -> AsyncIterator[tuple[IO[bytes], int]]:
        """The whole body and its size, until the block ends."""
        size = on_disk = 0
        with SpooledTemporaryFile(IN_MEMORY_BYTES, buffering=0) as file:
            try:
                while chunk := await sender.read():
                    size += len(chunk)
                    if size > incoming.LIMIT:
                        raise incoming.too_large(f"is {size:,} bytes or more")
                    if size > IN_MEMORY_BYTES:
                        self._on_disk, on_disk = self._on_disk + size - on_disk, size
                        if self._on_disk > MAX_ON_DISK_BYTES:
                            raise Refused("Too many large bodies are arriving at once.", status=503)
                    _write(file, chunk)
                file.seek(0)
                yield file, size
            finally:
                self._on_disk -= on_disk


def _write(file: IO[bytes], data: bytes) -> None:
    try:
        while data:
            data = data[file.write(data) :]
    except OSError as error:
        raise Refused(f"The server cannot store the body: {error.strerror}.", status=503) from error


class Unreceived(io.RawIOBase):
    """A body that is received only as a thread reads it, so that Django can first check who is uploading."""

    def __init__(self, sender: Sender) -> None:
        self._sender, self._loop = sender, asyncio.get_running_loop()
        self._unread = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread:
            try:
                self._unread = asyncio.run_coroutine_threadsafe(self._sender.read(), self._loop).result()
            except Refused as error:
                raise OSError(str(error)) from error
        chunk, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        buffer[: len(chunk)] = chunk
        return len(chunk)
