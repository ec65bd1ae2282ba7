"""Decides whether a call may go out.

In the relay's process, on the event loop. Nothing here may block: read a `snapshot.Part`, and do database
work with `await threads.run(function, …)`.

- `admit` is awaited for each call whose `route.spends` (a message, or a new batch), before `modes`. It gives
  an `Admission`, or raises `errors.Refusal(402 or 429, message, headers)`. If it raises anything else, or
  takes more than `TIMEOUT_SECONDS`, the call goes out unreserved, or gets a 503 where
  CTXADMIN_GATEWAY_ON_FAILURE is `refuse`.
- `ended` is awaited once for each call that was given a reservation, however it ended, after the bot has the
  last byte. It may run before or after `recorded`, and never runs if the process is killed.

In whichever process empties the spool, where the ORM may be used (`recorder.record_now` is one way):

- `recorded` is called after the charges of some calls are committed, those of a killed process too. It is
  called again for the same calls after a crash, or if it raises a database error.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from conversations.recording.calls import RecordedCall
from ctxadmin.gateway.calls import Call, Json
from ctxadmin.gateway.entries import Entry
from ctxadmin.gateway.replies import Reply

TIMEOUT_SECONDS = 10.0


@dataclass(frozen=True)
class Admission:
    model: str = ""
    """Asked for in place of the bot's."""
    reservation: str = ""
    """Comes back as `Entry.reservation`."""
    note: Json = field(default_factory=dict)
    """Comes back as `Entry.admission_note`."""


async def admit(call: Call) -> Admission:
    return Admission()


async def ended(call: Call, admission: Admission, reply: Reply) -> None:
    """`reply.message` has the model and the usage. It is None if nothing is known to have been billed."""


def recorded(calls: Sequence[tuple[Entry, RecordedCall | None]]) -> None:
    """An entry has None if it made no call, as a new batch does."""
