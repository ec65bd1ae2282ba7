"""Writes one call to the spool while it goes on."""

import time
from contextlib import suppress
from dataclasses import asdict
from typing import Any
from uuid import uuid4

from ctxadmin.gateway import faults, replies, spool
from ctxadmin.gateway.calls import Call
from ctxadmin.gateway.capacity import capacity
from ctxadmin.gateway.entries import Frame, pack_fields
from ctxadmin.gateway.faults import Fault
from ctxadmin.gateway.routes import Route

RESULTS_BYTES = 500_000  # A batch's results go in entries of about this size.

_FIRST_TOKEN = b"content_block_delta"


class Journal:
    """Until `begin` is called, it writes nothing."""

    def __init__(self) -> None:
        self._writer: spool.Writer | None = None
        self._started = time.monotonic()
        self._has_first_token = False
        self._status: int | None = None
        self._content_type = ""
        self._copy: list[bytes] | None = None
        self._error: dict[str, Any] | None = None

    def begin(self, call: Call, sent: bytes = b"", **fields: Any) -> None:
        """Raises a `Refusal` if the call cannot be spooled, and the operator would rather not send it."""
        self._started = time.monotonic() - (time.time() - call.started_at)
        self._copy = [] if fields.get("reservation") else None
        self._user_id = call.labels.user_id
        self._fields = fields | {
            "route": call.route,
            "key_id": call.key.id,
            "labels": asdict(call.labels),
            "started_at": call.started_at,
            "model": call.model,
            "own_model": call.own_model,
        }
        # Without a batch's requests, its results could not be charged to their users.
        is_kept = call.route is Route.NEW_BATCH or capacity.has_room_for_text(len(call.body) + len(sent))
        texts = Frame.REQUEST.pack(call.body) + Frame.SENT.pack(sent) if is_kept else b""
        if self._open(call.id, texts) and call.body and not is_kept:
            faults.count(Fault.TEXT_LEFT_OUT)

    def rejected(self, message: str) -> None:
        self._append(Frame.SENT.pack(b"") + pack_fields(fallback="rejected", rejection=message))

    def answered(self, status: int, content_type: str, request_id: str) -> None:
        self._status, self._content_type = status, content_type
        self._append(pack_fields(status=status, content_type=content_type, request_id=request_id))

    def received(self, data: bytes) -> None:
        frames = Frame.RESPONSE.pack(data)
        if not self._has_first_token and self._content_type == replies.EVENT_STREAM and _FIRST_TOKEN in data:
            self._has_first_token = True
            frames += pack_fields(first_token_ms=self._elapsed_ms())
        if self._copy is not None:
            self._copy.append(data)
        self._append(frames)

    def finish(self, error: dict[str, Any] | None = None) -> None:
        """Only the first call counts."""
        self._error = self._error or error
        if self._writer:
            self._append(pack_fields(latency_ms=self._elapsed_ms(), error=error))
            self._close()

    def reply(self) -> replies.Reply:
        """For a call with a reservation."""
        if self._error and not self._copy:
            return replies.Reply(error=self._error)
        return replies.read(self._status, self._content_type, b"".join(self._copy or []))

    def _open(self, entry_id: str, frames: bytes) -> bool:
        if capacity.is_full:
            faults.pass_or_refuse(Fault.UNRECORDED, "The gateway's spool is full.")
            return False
        frames = pack_fields(id=entry_id, **self._fields) + frames
        try:
            self._writer = spool.Writer(entry_id, self._user_id, frames)
        except OSError:
            faults.pass_or_refuse(Fault.UNRECORDED, "The gateway's spool cannot be written.")
            return False
        capacity.add(spool.BLOCK_BYTES + len(frames))
        return True

    def _append(self, frames: bytes) -> None:
        if self._writer:
            capacity.add(len(frames))
            try:
                self._writer.append(frames)
            except OSError:  # The call is under way, so the bot gets its answer whatever the setting.
                faults.count(Fault.UNRECORDED)
                self._close()

    def _close(self) -> None:
        writer, self._writer = self._writer, None
        with suppress(OSError):  # The recorder also finds an entry that was left open.
            if writer:
                writer.finish()

    def _elapsed_ms(self) -> float:
        return max(time.monotonic() - self._started, 0) * 1000


class ResultsJournal(Journal):
    """A batch's results can run to gigabytes, so they are cut between lines into many entries."""

    _size = 0

    def received(self, data: bytes) -> None:
        self._size += len(data)
        lines, newline, rest = data.rpartition(b"\n")
        if self._writer and self._size > RESULTS_BYTES and newline:
            super().received(lines)
            self.finish()
            self._open(uuid4().hex, pack_fields(status=self._status))
            self._size, data = len(rest), rest
        super().received(data)
