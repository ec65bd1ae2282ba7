"""One HTTP attempt at a Messages API call, and the record that is made of it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone

import httpx2
from anthropic import APIRequest

from ctxadmin_client.events import StreamedReply
from ctxadmin_client.labels import Labels
from ctxadmin_client.outbox import Call
from ctxadmin_client.records import Json, make_call

_FIRST_TOKEN = b"content_block_delta"
_UNREAD = {"type": "unread_reply", "message": "The reply was closed before its usage had been read."}


@dataclass(eq=False)
class Attempt:
    request: APIRequest
    labels: Labels
    started_at: datetime = field(default_factory=lambda: datetime.now(timezone.utc))
    started: float = field(default_factory=time.monotonic)
    status: int | None = None
    headers: httpx2.Headers = field(default_factory=httpx2.Headers)
    chunks: list[bytes] = field(default_factory=list)
    failure: Json | None = None
    first_token_ms: int | None = None
    _tail: bytes = b""

    def __post_init__(self) -> None:
        # The Bedrock and Vertex clients take the model out of the body on its way out.
        self.body: Json = dict(self.request.json) if isinstance(self.request.json, Mapping) else {}

    def fail(self, error: Exception) -> None:
        self.failure = {"type": type(error).__name__, "message": str(error)}

    def receive(self, chunk: bytes) -> None:
        if self.first_token_ms is None and self._has_first_token(chunk):
            self.first_token_ms = self._elapsed_ms()
        self.chunks.append(chunk)

    def response(self) -> httpx2.Response:
        """As far as it was read."""
        return httpx2.Response(self.status or 0, headers=self.headers, content=b"".join(self.chunks))

    @property
    def secrets(self) -> list[str]:
        return [
            value.removeprefix("Bearer ")
            for name, value in self.request.headers.items()
            if name.lower() in ("x-api-key", "authorization") and isinstance(value, str)
        ]

    def as_call(self) -> Call:
        fields = {"latency_ms": self._elapsed_ms(), **self._outcome()}
        return make_call(self.labels, self.started_at, self.body, fields, self.secrets)

    def _elapsed_ms(self) -> int:
        return round((time.monotonic() - self.started) * 1000)

    def _has_first_token(self, chunk: bytes) -> bool:
        if "content-encoding" in self.headers:  # A compressed stream is timed to its first byte.
            return True
        text = self._tail + chunk  # The event's name may be split between chunks.
        self._tail = text[-len(_FIRST_TOKEN) :]
        return _FIRST_TOKEN in text

    def _outcome(self) -> Json:
        if self.status is None:
            return {"error": self.failure}
        response = self.response()
        if not response.is_success:
            return {"error": {"status": self.status, **_error_in(response)}}
        if not self.request.stream:
            return self._unstreamed_reply(response)
        reply = StreamedReply(response)
        error = reply.error or self.failure
        if reply.message is None:
            return {"error": error or _UNREAD}
        outcome = {"response": reply.message, "partial": not reply.has_final_usage}
        return {**outcome, "error": error, "first_token_ms": self.first_token_ms}

    def _unstreamed_reply(self, response: httpx2.Response) -> Json:
        try:
            return {"response": response.json()}
        except ValueError:
            return {"error": self.failure or _UNREAD}


def _error_in(response: httpx2.Response) -> Json:
    try:
        error = response.json()["error"]
        return {"type": str(error["type"]), "message": str(error["message"])}
    except (ValueError, LookupError, TypeError):  # A gateway's own page, or a body that was never read.
        return {"type": "http_error", "message": response.text[:500] or response.reason_phrase}
