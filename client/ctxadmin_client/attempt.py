"""One HTTP attempt at a Messages API call, and the record that is made of it."""

import json
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import httpx2
from anthropic import APIRequest

from ctxadmin_client.events import Json, StreamedReply
from ctxadmin_client.outbox import Call

UNKNOWN_USER = "unknown"

# Shorter than any real key. Replacing a placeholder such as "test" would mangle the conversation.
_SHORTEST_SECRET = 16


@dataclass(frozen=True)
class Labels:
    user_id: str | None = None
    session_id: str | None = None
    app: str | None = None


@dataclass(eq=False)
class Attempt:
    request: APIRequest
    labels: Labels
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    started: float = field(default_factory=time.monotonic)
    status: int | None = None
    headers: httpx2.Headers = field(default_factory=httpx2.Headers)
    chunks: list[bytes] = field(default_factory=list)
    failure: Json | None = None

    def __post_init__(self) -> None:
        # The Bedrock and Vertex clients take the model out of the body on its way out.
        self.body: Json = dict(self.request.json) if isinstance(self.request.json, Mapping) else {}

    def fail(self, error: Exception) -> None:
        self.failure = {"type": type(error).__name__, "message": str(error)}

    def as_call(self) -> Call:
        user_id = self.labels.user_id or (self.body.get("metadata") or {}).get("user_id") or UNKNOWN_USER
        record = {
            "key": uuid.uuid4().hex,
            "user_id": user_id,
            "session_id": self.labels.session_id,
            "app": self.labels.app or "",
            "created_at": self.started_at.isoformat(),
            "latency_ms": round((time.monotonic() - self.started) * 1000),
            **self._outcome(),
        }
        whole = self._encode({**record, "request": _without_server_tokens(self.body)})
        if "response" in record:
            record["response"] = {**record["response"], "content": []}
        return Call((user_id, self.labels.session_id), whole, brief=self._encode(record))

    def _outcome(self) -> Json:
        if self.status is None:
            return {"error": self.failure}
        response = httpx2.Response(self.status, headers=self.headers, content=b"".join(self.chunks))
        if not response.is_success:
            return {"error": {"status": self.status, **_error_in(response)}}
        if not self.request.stream:
            return self._whole_reply(response)
        reply = StreamedReply(response)
        error = reply.error or self.failure
        if reply.message is None:
            return {"error": error or _UNREAD}
        outcome = {"response": reply.message, "partial": not reply.has_final_usage}
        return {**outcome, "error": error} if error else outcome

    def _whole_reply(self, response: httpx2.Response) -> Json:
        try:
            return {"response": response.json()}
        except ValueError:
            return {"error": self.failure or _UNREAD}

    def _encode(self, record: Json) -> bytes:
        """No header is recorded, but a tool's output or a gateway's error can repeat the key."""
        text = json.dumps(record, separators=(",", ":"), default=str)
        for name, value in self.request.headers.items():
            if name.lower() in ("x-api-key", "authorization") and isinstance(value, str):
                secret = value.removeprefix("Bearer ")
                if len(secret) >= _SHORTEST_SECRET:
                    text = text.replace(secret, "[Anthropic key]")
        return text.encode()


_UNREAD = {"type": "unread_reply", "message": "The reply was closed before its usage had been read."}


def _error_in(response: httpx2.Response) -> Json:
    try:
        error = response.json()["error"]
        return {"type": str(error["type"]), "message": str(error["message"])}
    except (ValueError, LookupError, TypeError):  # A gateway's own page, or a body that was never read.
        return {"type": "http_error", "message": response.text[:500] or response.reason_phrase}


def _without_server_tokens(body: Json) -> Json:
    servers: list[dict[str, Any]] = body.get("mcp_servers") or []
    kept = [{key: value for key, value in each.items() if key != "authorization_token"} for each in servers]
    return {**body, "mcp_servers": kept} if kept else body
