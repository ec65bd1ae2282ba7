"""Whose call it is, from the `x-ctxadmin-*` headers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self
from urllib.parse import unquote_to_bytes

from conversations.formats import tags
from conversations.formats.records import UNKNOWN_USER
from ctxadmin.gateway.errors import Refusal
from ctxkit.inputs import MAX_ID_LENGTH, clean_text

PREFIX = "x-ctxadmin-"


@dataclass(frozen=True)
class Labels:
    user_id: str = UNKNOWN_USER
    session_id: str = ""
    app: str = ""
    agent: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    """A sentence on each tag that was left out."""

    @classmethod
    def read(cls, headers: Mapping[str, str], request: Mapping[str, Any], key_name: str) -> Self:
        # Split first, so that a tag can hold an encoded comma or colon.
        pairs = tags.pairs(headers.get(f"{PREFIX}tags", ""))
        kept, warnings = tags.read([{_decoded(key): _decoded(value)} for key, value in pairs])
        user_id = _label(headers, f"{PREFIX}user") or user_in(request) or _user_of_batch(request)
        return cls(
            user_id=user_id or UNKNOWN_USER,
            session_id=_label(headers, f"{PREFIX}session") or _label(headers, "x-claude-code-session-id"),
            app=_label(headers, f"{PREFIX}app") or key_name,
            agent=_label(headers, f"{PREFIX}agent"),
            tags=kept,
            warnings=warnings,
        )

    def of_requests(self, requests: Iterable[Mapping[str, Any]]) -> list[Self]:
        """For each request of a batch. The header on one for several users cannot be the user of them all."""
        named = list(map(user_in, requests))
        users = set(named) - {""}
        if len(users) < 2 and self.user_id != UNKNOWN_USER:
            users.clear()
        others = {user: replace(self, user_id=user, session_id="") for user in users - {self.user_id}}
        return [others.get(user, self) for user in named]


def user_in(request: Any) -> str:
    """The request's `metadata.user_id`. One past our limit is cut, since the upstream may accept it."""
    match request:
        case {"metadata": {"user_id": str() | int() as user_id}}:
            return str(user_id)[:MAX_ID_LENGTH]
    return ""


def requests_in(batch: Mapping[str, Any]) -> list[dict[str, Any]]:
    listed = requests if isinstance(requests := batch.get("requests"), list) else []
    return [
        each["params"] for each in listed if isinstance(each, dict) and isinstance(each.get("params"), dict)
    ]


def _user_of_batch(request: Mapping[str, Any]) -> str:
    """The user whom all of a batch's requests name, and whose budget it is then under."""
    users = set(map(user_in, requests_in(request)))
    return users.pop() if len(users) == 1 else ""


def _label(headers: Mapping[str, str], name: str) -> str:
    value = _decoded(headers.get(name, "").strip())
    if len(value) > MAX_ID_LENGTH:
        raise Refusal(400, f"The header {name} has {len(value):,} characters; the limit is {MAX_ID_LENGTH}.")
    return value


def _decoded(value: str) -> str:
    """Besides percent-encoding, curl sends UTF-8 as it is, and Node.js sends Latin-1."""
    raw = unquote_to_bytes(value.encode("latin-1"))
    try:
        return clean_text(raw.decode())
    except UnicodeDecodeError:
        return clean_text(raw.decode("latin-1"))
