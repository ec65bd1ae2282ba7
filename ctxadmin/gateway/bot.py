"""The bot's end of one request, over ASGI."""

import asyncio
from collections.abc import AsyncIterator, Iterable

from django.conf import settings

from ctxadmin.gateway.errors import Refusal
from ctxadmin.server.protocol import Receive, Scope, Send
from ctxkit.inputs import MAX_BODY_BYTES


class Bot:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self.scope = scope
        self.method: str = scope["method"]
        self.path: str = scope["raw_path"].decode("latin-1")
        self.query: str = scope["query_string"].decode("latin-1")
        self.headers: dict[str, str] = {}
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
            self.headers[name] = f"{self.headers[name]},{value}" if name in self.headers else value
        self.is_answered = self.is_gone = False
        self._watching: asyncio.Task[None] | None = None

    @property
    def origin(self) -> str:
        """The gateway's address, as this bot knows it."""
        is_secure = self.headers.get("x-forwarded-proto", "").startswith("https")
        return f"{'https' if is_secure else 'http'}://{self.headers.get('host', '')}"

    async def pieces(self) -> AsyncIterator[bytes]:
        """The request's body, as it arrives."""
        has_more, size = True, 0
        while has_more:
            try:
                async with asyncio.timeout(settings.CLIENT_TIMEOUT_SECONDS):
                    message = await self._receive()
            except TimeoutError:
                raise Refusal(408, "The request's body stopped arriving.") from None
            if message["type"] == "http.disconnect":
                raise Refusal(400, "The request's body was cut short.")
            has_more, size = message.get("more_body", False), size + len(message["body"])
            yield message["body"]
        if size < int(self.headers.get("content-length") or 0):
            raise Refusal(400, "The request's body was cut short.")

    async def body(self) -> bytes:
        check_size(int(self.headers.get("content-length") or 0))
        pieces, size = [], 0
        async for piece in self.pieces():
            check_size(size := size + len(piece))
            pieces.append(piece)
        return b"".join(pieces)

    def watch(self) -> asyncio.Task[None]:
        """The task that sets `is_gone` when the bot hangs up. Start it only once the body has been read."""

        async def wait() -> None:
            while (await self._receive())["type"] != "http.disconnect":
                pass
            self.is_gone = True

        self._watching = self._watching or asyncio.create_task(wait())
        return self._watching

    def stop_watching(self) -> None:
        if self._watching:
            self._watching.cancel()

    async def start(self, status: int, headers: Iterable[tuple[bytes, bytes]]) -> None:
        self.is_answered = True
        await self._send({"type": "http.response.start", "status": status, "headers": list(headers)})

    async def write(self, data: bytes, *, is_last: bool = False) -> None:
        """A bot that stops reading is taken to have gone."""
        if not self.is_gone:
            try:
                async with asyncio.timeout(settings.GATEWAY_TIMEOUT_SECONDS):
                    await self._send({"type": "http.response.body", "body": data, "more_body": not is_last})
            except TimeoutError:
                self.is_gone = True

    async def refuse(self, refusal: Refusal) -> None:
        """Once a response has begun, it can only be broken off."""
        if not self.is_answered:
            await self.answer(refusal.status, refusal.body, refusal.headers)

    async def answer(self, status: int, body: bytes, headers: dict[str, str] | None = None) -> None:
        given = {"content-type": "application/json", **(headers or {})}
        await self.start(status, ((name.encode(), value.encode()) for name, value in given.items()))
        await self.write(body, is_last=True)


def check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise Refusal(413, f"The request has {size:,} bytes or more; the limit is {MAX_BODY_BYTES:,}.")
