"""Keeping out what an operator has edited or deleted, when the bot sends it again.

Only hashes of the old text are kept.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self
from zlib import crc32

from conversations.recording import digests
from conversations.recording.match.messages import Incoming

REMOVED = "[removed]"

_WORD = re.compile(r"[a-zA-Z0-9]{1,12}|\S")


class Quote(NamedTuple):
    """Finds a text inside others without holding it."""

    opening: int  # A hash of its first word.
    length: int
    digest: int
    is_whole: bool  # Or else it is one sentence of the message.

    @classmethod
    def of(cls, text: str, is_whole: bool) -> Self:
        word = _WORD.match(text)
        return cls(crc32(word[0].encode()) if word else 0, len(text), digests.of_text(text), is_whole)


@dataclass(frozen=True)
class Redaction:
    digest: int  # Of the old message.
    before: int | None  # The digests of its neighbours.
    after: int | None
    quotes: Sequence[Quote]  # Empty for text that is too short to be recognised by itself.
    replacement: Incoming | None  # None for a deletion.


def apply(
    redactions: Sequence[Redaction], messages: Sequence[Incoming], current: Collection[int]
) -> list[Incoming | None]:
    """Each message as the operator left it, or None where they deleted it.

    The same words may be said again, so the neighbours must agree. `current` are the transcript's digests.
    """
    by_digest = defaultdict(list)
    for redaction in redactions:
        by_digest[redaction.digest].append(redaction)
    results: list[Incoming | None] = []
    kept: int | None = None
    for index, message in enumerate(messages):
        result: Incoming | None = message
        before = {messages[index - 1].digest, kept} if index else set()
        after = messages[index + 1].digest if index + 1 < len(messages) else None
        is_history = index < len(messages) - 2
        for redaction in by_digest.get(message.digest, []):
            follows = redaction.before in before - {None}
            precedes = after is not None and redaction.after == after
            if message.digest in current:
                is_same = (follows or not index) and (precedes or (follows and redaction.after is None))
            else:
                # Text that is long enough to be recognised needs no neighbour, unless it is being said anew.
                is_old = (is_history or not index) if redaction.quotes else (is_history and not index)
                is_same = follows or precedes or is_old
            if is_same:
                result = redaction.replacement and replace(redaction.replacement, posted=message.posted)
        results.append(result)
        kept = result.digest if result else kept
    return results


def scrub(redactions: Sequence[Redaction], value: Any) -> Any:
    """JSON with each quotation of a redacted message replaced."""
    wanted = defaultdict(list)
    for redaction in redactions:
        for quote in redaction.quotes:
            edited = redaction.replacement if quote.is_whole else None
            wanted[quote.opening].append((quote, edited.text if edited else REMOVED))
    return _scrub_value(wanted, value) if wanted else value


def _scrub_value(wanted: dict[int, list[tuple[Quote, str]]], value: Any) -> Any:
    if isinstance(value, list):
        return [_scrub_value(wanted, item) for item in value]
    if isinstance(value, dict):
        return {name: _scrub_value(wanted, item) for name, item in value.items()}
    return _scrub_text(wanted, value) if isinstance(value, str) else value


def _scrub_text(wanted: dict[int, list[tuple[Quote, str]]], text: str) -> str:
    pieces, done = [], 0
    for word in _WORD.finditer(text):
        start = word.start()
        for quote, replacement in wanted.get(crc32(word[0].encode()), []) if start >= done else []:
            if digests.of_text(text[start : start + quote.length]) == quote.digest:
                pieces += [text[done:start], replacement]
                done = start + quote.length
                break
    return "".join([*pieces, text[done:]])
