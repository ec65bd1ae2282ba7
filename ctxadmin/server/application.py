import asyncio
from contextlib import suppress
from functools import partial
from io import BufferedReader
from wsgiref.types import WSGIApplication

from django.conf import settings

from ctxadmin import incoming
from ctxadmin.server.bodies import Sender, Spool, Unreceived
from ctxadmin.server.pools import Pools
from ctxadmin.server.protocol import Receive, Response, Scope, Send, call_wsgi, environ_of
from ctxkit.errors import Refused


class Application:
    """Serves a WSGI application over ASGI. A request gets a thread only once its body has arrived."""

    def __init__(self, wsgi: WSGIApplication) -> None:
        self._wsgi, self._spool, self._pools = wsgi, Spool(), Pools()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            raise ValueError(f"ctxadmin serves HTTP only, not {scope['type']}.")
        with suppress(ConnectionAbortedError):
            try:
                response = await self._respond(scope, Sender(receive), send)
            except Refused as error:
                response = Response.refusal(error, scope)
            await (_flush(response, send, more_body=False) if response.is_started else response.flush(send))

    async def _respond(self, scope: Scope, sender: Sender, send: Send) -> Response:
        environ, loop = environ_of(scope), asyncio.get_running_loop()
        pool = self._pools.for_request(scope["method"], scope["path"])

        def flush(response: Response) -> None:
            asyncio.run_coroutine_threadsafe(_flush(response, send, more_body=True), loop).result()

        handle = partial(call_wsgi, self._wsgi, environ, flush=flush)
        stated = int(environ.get("CONTENT_LENGTH") or 0)
        if stated > incoming.LIMIT:
            if not incoming.is_upload(scope["path"], environ):
                raise incoming.too_large(f"is {stated:,} bytes")
            return await pool.run(partial(handle, BufferedReader(Unreceived(sender))))
        async with self._spool.receive(sender) as (body, size):
            if size < stated:
                raise Refused(f"The body ended after {size:,} of its {stated:,} bytes.")
            environ["CONTENT_LENGTH"] = str(size)
            return await pool.run(partial(handle, body))


async def _flush(response: Response, send: Send, *, more_body: bool) -> None:
    try:
        async with asyncio.timeout(settings.CLIENT_TIMEOUT_SECONDS):
            await response.flush(send, more_body=more_body)
    except TimeoutError:
        raise ConnectionAbortedError("The client stopped reading the response.") from None
