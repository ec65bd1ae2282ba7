"""ASGI's types, and the translation between ASGI and WSGI."""

import json
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import IO, Any, Self
from urllib.parse import unquote_to_bytes
from wsgiref.types import WSGIApplication, WSGIEnvironment

from conversations.formats.otlp import wire
from ctxadmin.errors import RETRY_SECONDS
from ctxkit.errors import Refused

Scope = Mapping[str, Any]
Message = Mapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

CHUNK_BYTES = 64 * 1024


@dataclass
class Response:
    status: int = 500
    headers: Iterable[tuple[str, str]] = ()
    body: bytes = b""  # What has not been sent yet.
    is_started: bool = False

    @classmethod
    def refusal(cls, error: Refused, scope: Scope) -> Self:
        body, content_type = json.dumps({"detail": str(error)}).encode(), "application/json"
        if scope["path"] in wire.SIGNALS_BY_PATH:
            sent_as = dict(scope["headers"]).get(b"content-type", b"").decode("latin-1")
            body, content_type = wire.refusal(error.status, str(error), sent_as.partition(";")[0].strip())
        headers = [("Content-Type", content_type)]
        if error.status in (429, 503):
            headers.append(("Retry-After", str(RETRY_SECONDS)))
        return cls(error.status, headers, body)

    async def flush(self, send: Send, *, more_body: bool = False) -> None:
        if not self.is_started:
            self.is_started = True
            headers = [(name.lower().encode(), text.strip().encode("latin-1")) for name, text in self.headers]
            await send({"type": "http.response.start", "status": self.status, "headers": headers})
        body, self.body = self.body, b""
        await send({"type": "http.response.body", "body": body, "more_body": more_body})


def environ_of(scope: Scope) -> WSGIEnvironment:
    """The WSGI environment of an HTTP request, without its body."""
    host, port = scope.get("server") or ("localhost", 80)
    environ: WSGIEnvironment = {
        "REQUEST_METHOD": scope["method"],
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote_to_bytes(scope["raw_path"]).decode("latin-1"),
        "RAW_URI": scope["raw_path"].decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "SERVER_NAME": host,
        "SERVER_PORT": str(port),
        "SERVER_PROTOCOL": f"HTTP/{scope['http_version']}",
        "REMOTE_ADDR": (scope.get("client") or [""])[0],
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": scope["scheme"],
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": True,
        "wsgi.run_once": False,
    }
    for name, value in scope["headers"]:
        if b"_" in name:
            continue  # In WSGI, X_Forwarded_For would pass for the header that the proxy sets.
        key, text = name.decode("latin-1").upper().replace("-", "_"), value.decode("latin-1")
        if key in ("CONTENT_TYPE", "CONTENT_LENGTH"):
            environ[key] = text
        elif (key := f"HTTP_{key}") in environ:
            environ[key] += ("; " if key == "HTTP_COOKIE" else ",") + text
        else:
            environ[key] = text
    return environ


def call_wsgi(
    application: WSGIApplication, environ: WSGIEnvironment, body: IO[bytes], flush: Callable[[Response], None]
) -> Response:
    """Run a WSGI application. A long streamed response goes to `flush` in chunks, but for the last."""
    response = Response()

    def start_response(status: str, headers: list[tuple[str, str]], exc_info: object = None) -> Any:
        response.status, response.headers = int(status[:3]), headers

    chunks = application(environ | {"wsgi.input": body}, start_response)
    try:
        for chunk in chunks:
            if len(response.body) >= CHUNK_BYTES:
                flush(response)
            response.body += chunk
    finally:
        if hasattr(chunks, "close"):
            chunks.close()
    return response
