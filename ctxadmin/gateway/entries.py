"""One call in the spool: a file of frames, appended as the call goes on, and readable as far as it got.

A frame is a letter, a length in four bytes, and that many bytes.
"""

import json
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from dataclasses import fields as fields_in
from datetime import UTC, datetime
from enum import Enum
from typing import IO, Any, Self

from ctxadmin.gateway.labels import Labels
from ctxadmin.gateway.routes import Route

_HEAD = struct.Struct(">cI")


class Frame(Enum):
    FIELDS = b"F"  # A JSON object of an `Entry`'s fields. Later ones override earlier ones.
    REQUEST = b"Q"
    SENT = b"S"
    RESPONSE = b"R"  # The next piece of its body.

    def pack(self, data: bytes) -> bytes:
        return _HEAD.pack(self.value, len(data)) + data


def pack_fields(**fields: Any) -> bytes:
    return Frame.FIELDS.pack(json.dumps(fields).encode())


@dataclass(eq=False)
class Entry:
    id: str
    route: Route
    key_id: int
    labels: Labels
    started_at: float
    path: str = ""
    model: str = ""
    """The one that was asked of the upstream."""
    own_model: str = ""
    """The one that the bot asked for, if that was another."""
    is_sample: bool = False
    reservation: str = ""
    mode_note: dict[str, Any] = field(default_factory=dict)
    fallback: str = ""
    """Why the bot's own request went out in place of its mode's: `failed`, `slow` or `rejected`."""
    rejection: str = ""
    """The upstream's message, where it rejected the mode's request."""
    request: bytes = field(default=b"", repr=False)
    """The bot's. Empty if the spool was nearly full, or its user has been erased."""
    sent: bytes = field(default=b"", repr=False)
    """What was answered in its place, if anything."""
    status: int | None = None
    content_type: str = ""
    request_id: str = ""
    response: bytes = field(default=b"", repr=False)
    error: dict[str, Any] | None = None
    """What kept the response from coming, or from coming whole."""
    first_token_ms: float | None = None
    latency_ms: float | None = None
    """None if the gateway stopped before the call ended."""

    @property
    def created_at(self) -> datetime:
        return datetime.fromtimestamp(self.started_at, UTC)

    @property
    def is_success(self) -> bool:
        return self.status is not None and 200 <= self.status < 300

    @classmethod
    def read(cls, file: IO[bytes]) -> Self:
        fields: dict[str, Any] = {}
        response = []
        for kind, data in frames(file):
            if kind is Frame.FIELDS:
                fields |= json.loads(data)
            elif kind is Frame.RESPONSE:
                response.append(data)
            else:
                fields[kind.name.lower()] = data
        fields |= {"route": Route(fields["route"]), "labels": Labels(**fields["labels"])}
        known = fields.keys() & {each.name for each in fields_in(cls)}  # Another version may have more.
        return cls(**{name: fields[name] for name in known}, response=b"".join(response))


def frames(file: IO[bytes]) -> Iterator[tuple[Frame, bytes]]:
    """A last frame that was cut short is left out."""
    while len(head := file.read(_HEAD.size)) == _HEAD.size:
        letter, length = _HEAD.unpack(head)
        kind = Frame(letter)
        if len(data := file.read(length)) < length:
            return
        yield kind, data
