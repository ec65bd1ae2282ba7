"""Decides what a call sends upstream, and where.

In the relay's process, on the event loop. Nothing here may block: read a `snapshot.Part`, and do database
work with `await threads.run(function, …)`.

- `upstream_for` is called for every request, once its key is accepted.
- `prepare` is awaited for each `POST /v1/messages` that `admission` let through, with its choice of model.
  If it raises, or takes more than `TIMEOUT_SECONDS`, the bot's request goes out, and `Entry.fallback` is
  `failed` or `slow`. If the upstream answers a changed request with 400, 413 or 422, the bot's goes out
  next, and `Entry.fallback` is `rejected`. A user's last call may still be in the spool:
  `recorder.record_now(user_id)` records it first.

In whichever process empties the spool, where the ORM may be used:

- `to_record` is given the fields of each message's `CallIn`. Its `request` is the bot's own, with the model
  that `admission` chose. `entry.sent` is the body that was answered, if `prepare` changed it.
- `recorded` is called after some calls are committed. It is called again for the same calls after a crash,
  or if it raises a database error. Go by `entry.id`, or by `RecordedCall.duplicate`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from conversations.recording.calls import RecordedCall
from ctxadmin.gateway.calls import Call, Json, Upstream
from ctxadmin.gateway.entries import Entry
from ctxadmin.gateway.keys import Key

TIMEOUT_SECONDS = 2.0


@dataclass(frozen=True)
class Prepared:
    body: bytes | None = None
    """Sent in place of the bot's. `calls.encode` makes one."""
    betas: Sequence[str] = ()
    """Added to the bot's own, when `body` is sent."""
    note: Json = field(default_factory=dict)
    """Comes back as `Entry.mode_note`. It must hold nothing that was said."""


def upstream_for(key: Key) -> Upstream | None:
    """None stands for ANTHROPIC_BASE_URL, with ANTHROPIC_API_KEY."""
    return None


async def prepare(call: Call) -> Prepared:
    return Prepared()


def to_record(entry: Entry, fields: Json) -> Json:
    return fields


def recorded(calls: Sequence[tuple[Entry, RecordedCall | None]]) -> None:
    """An entry has None if it made no call, as a new batch does."""
