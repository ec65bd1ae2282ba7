"""Whether a call has been reported before. No other module decides that."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any, NamedTuple

from conversations.formats.records import UNKNOWN_USER, fidelity

ROW_KEY = "row:"  # Of a charge that was made from an imported message, which lacked a response id.
FAILURE = "failure:"
SAME_CALL_WITHIN = timedelta(minutes=10)

_SPAN_KEY = "span:"
_RESPONSE_ID = re.compile(r"msg_|resp_|chatcmpl-")
_UNIQUE_KEY = re.compile(r"(?:span|row|key|call):.+|[a-z]+[_-][\w-]{8,}|.{20,}")


class Identity(NamedTuple):
    """What a report of a call is known by."""

    user_id: str
    key: str  # Empty where nothing can identify it.
    alias: str = ""  # The key that another report of it may come under.
    other_keys: tuple[str, ...] = ()  # Keys that 0.1.0 or an import may have stored it under, for this user.

    @classmethod
    def of_call(
        cls, user_id: str, response_id: str, key: str, alias: str, request_id: str = ""
    ) -> "Identity":
        """The provider's ids name a call everywhere. A key that the bot made up names it for one user."""
        other = _scoped(user_id, response_id) if response_id else key
        own = response_id or _scoped(user_id, key)
        return cls(user_id, own, request_id or _scoped(user_id, alias), (other, alias))

    @classmethod
    def of_failure(cls, user_id: str, key: str) -> "Identity":
        """A failed call is no repeat of the retry that has its key."""
        return cls(user_id, key and FAILURE + _scoped(user_id, key), "", (FAILURE + key,) if key else ())

    @classmethod
    def of_row(cls, user_id: str, key: str, request_id: str = "") -> "Identity":
        """A file's column of response ids may hold mere row numbers, which other users' rows have too."""
        scoped = _scoped(user_id, key)
        return (
            cls(user_id, key, request_id, (scoped,))
            if _UNIQUE_KEY.fullmatch(key)
            else cls(user_id, scoped, request_id, (key,))
        )

    @property
    def keys(self) -> set[str]:
        return {self.key, self.alias, *self.other_keys} - {""}


@dataclass(eq=False)
class Report:
    """The first report of a call."""

    key: str
    alias: str
    user_id: str
    has_exchange: bool = False


class Reports:
    def __init__(self, known: Iterable[Report] = ()) -> None:
        self._by_key: dict[str, Report] = {}
        self._by_alias: dict[str, Report] = {}
        for report in known:
            self._add(report)

    def first(self, identity: Identity) -> tuple[Report, bool]:
        """The first report of this call, and whether that is an earlier one than this."""
        by_key, by_alias = self._by_key, self._by_alias
        others = filter(None, map(by_key.get, identity.other_keys))
        own = (report for report in others if report.user_id == identity.user_id)
        found = by_key.get(identity.key) or by_key.get(identity.alias) or by_alias.get(identity.key)
        if earlier := found or next(own, None):
            return earlier, True
        return self._add(Report(identity.key, identity.alias, identity.user_id)), False

    def _add(self, report: Report) -> Report:
        for index, key in ((self._by_key, report.key), (self._by_alias, report.alias)):
            if key:
                index[key] = report
        return report


def response_prefix(key: str) -> str:
    """How a provider's response id begins. Empty for any other key, which may be a stored call's alias."""
    return found[0] if (found := _RESPONSE_ID.match(key)) else ""


def names_the_user(first: Report, user_id: str) -> bool:
    """Of two spans for one call, the first to arrive may not know the user."""
    return first.user_id == UNKNOWN_USER != user_id


def knows_more(usage: dict[str, Any], is_partial: bool, *, than: dict[str, Any], was_partial: bool) -> bool:
    """Whether a second report's usage should replace the first's."""
    return not is_partial and (was_partial or fidelity(usage) > fidelity(than))


class Billed(NamedTuple):
    """A charge, as far as it can identify a call that lacks its response id."""

    key: str
    at: datetime
    prompt_tokens: tuple[int, ...]  # With and without cached tokens, since applications store either.
    output_tokens: int
    message: int | None  # The digest of its reply or of its question, if that is stored.


def same_calls(rows: Sequence[Billed], live: Iterable[Billed]) -> dict[str, str]:
    """For each imported row that was also recorded live: its key, and the live charge's.

    They have the same token counts, nearly the same time and, where it was stored, the same message.
    """
    by_counts: dict[tuple[int, int], list[Billed]] = {}
    for call in live:
        for prompt in set(call.prompt_tokens):
            by_counts.setdefault((prompt, call.output_tokens), []).append(call)
    found: dict[str, str] = {}  # From the live key to the row's.
    for row in rows:
        alike = [
            (abs(call.at - row.at), call.key)
            for call in by_counts.get((row.prompt_tokens[0], row.output_tokens), [])
            if call.key not in found and call.message in (None, row.message)
        ]
        if alike and (nearest := min(alike))[0] <= SAME_CALL_WITHIN:
            found[nearest[1]] = row.key
    return {row_key: live_key for live_key, row_key in found.items()}


def _scoped(user_id: str, key: str) -> str:
    """A hash, since the key may be personal and the charge outlives an erasure. Span ids are unique."""
    if not key or key.startswith(_SPAN_KEY):
        return key
    return "key:" + sha256(f"{user_id}\0{key}".encode()).hexdigest()[:32]
