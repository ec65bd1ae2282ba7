"""Writes one call to the spool while it goes on."""

import time
from dataclasses import asdict
from typing import Any

from ctxadmin.gateway import replies, spool
from ctxadmin.gateway.calls import Call
from ctxadmin.gateway.entries import Frame, pack_fields

_FIRST_TOKEN = b"content_block_delta"


class Journal:
    """Until `begin` is called, it writes nothing."""

    def __init__(self) -> None:
        self._writer: spool.Writer | None = None
        self._started = time.monotonic()
        self._has_first_token = False
        self._head: tuple[int | None, str, str] = (None, "", "")
        self._copy: list[bytes] | None = None

    def begin(self, call: Call, sent: bytes | None, **fields: Any) -> None:
        self._copy = [] if fields.get("reservation") else None
        self._writer = spool.Writer(call.id, call.labels.user_id)
        head = pack_fields(
            id=call.id,
            route=call.route,
            key_id=call.key.id,
            labels=asdict(call.labels),
            started_at=call.started_at,
            **fields,
        )
        self._append(head + Frame.REQUEST.pack(call.body) + (Frame.SENT.pack(sent) if sent else b""))

    def rejected(self, message: str) -> None:
        self._append(Frame.SENT.pack(b"") + pack_fields(fallback="rejected", rejection=message, betas=[]))

    def answered(self, status: int, content_type: str, content_encoding: str) -> None:
        self._head = (status, content_type, content_encoding)
        self._append(pack_fields(status=status, content_type=content_type, content_encoding=content_encoding))

    def received(self, data: bytes) -> None:
        frames = Frame.RESPONSE.pack(data)
        if not self._has_first_token and self._head[1] == replies.EVENT_STREAM and _FIRST_TOKEN in data:
            self._has_first_token = True
            frames += pack_fields(first_token_ms=self._elapsed_ms())
        if self._copy is not None:
            self._copy.append(data)
        self._append(frames)

    def finish(self, error: dict[str, Any] | None = None) -> None:
        """Only the first call counts."""
        if self._writer:
            self._append(pack_fields(latency_ms=self._elapsed_ms(), error=error))
            self._writer.finish()
            self._writer = None

    def reply(self) -> replies.Reply:
        """For a call with a reservation."""
        return replies.read(*self._head, b"".join(self._copy or []))

    def _append(self, frames: bytes) -> None:
        if self._writer:
            self._writer.append(frames)

    def _elapsed_ms(self) -> float:
        return (time.monotonic() - self._started) * 1000
