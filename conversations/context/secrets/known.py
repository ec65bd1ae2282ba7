"""Secrets that have been found once, and so are masked wherever they stand, with a label or without."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from conversations import patterns
from conversations.context.secrets import cards
from conversations.context.secrets.rule import JOINED, MASK, Span, is_word, masked, plain

SHORTEST = 4  # A three-digit security code would also mask prices.
SHORTEST_INSIDE_A_WORD = 6

_LETTER = rf"[^\W_{JOINED}]"


class _Secret(NamedTuple):
    hint: str  # Every repeat holds it, in lower case.
    pattern: re.Pattern[str]


class KnownSecrets:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets: dict[str, _Secret] = {}
        for secret in secrets:
            self.add(secret)

    def __len__(self) -> int:
        return len(self._secrets)

    def __iter__(self) -> Iterator[str]:
        return iter(self._secrets)

    def add(self, secret: str) -> None:
        text = plain(secret)
        if number := cards.number_in(text):
            self._secrets.setdefault(number, _Secret("", cards.any_grouping(number)))
            return
        text = text.rstrip("!?")  # It may have ended the sentence.
        if len(text) >= SHORTEST and text.lower() not in MASK and text not in self._secrets:
            self._secrets[text] = _Secret(text.lower(), re.compile(_repeat(text), re.IGNORECASE))

    def mask(self, text: str) -> str:
        return masked(text, self._spans(plain(text))) if self._secrets else text

    def is_in(self, text: str) -> bool:
        return bool(self._secrets) and any(self._spans(plain(text)))

    def _spans(self, text: str) -> Iterator[Span]:
        lowered = text.lower()
        for hint, pattern in self._secrets.values():
            if hint in lowered:
                yield from (match.span() for match in patterns.finditer(pattern, text))


def _repeat(secret: str) -> str:
    """A number, a word or a short secret may be part of something else, so it must stand alone."""
    if secret.isdigit():
        return rf"(?<![\d$€£¥])(?<!\d[.,:/-]){secret}(?!\d|[.,:/-]\d)"
    if is_word(secret) or len(secret) < SHORTEST_INSIDE_A_WORD:
        return rf"(?<!{_LETTER}){re.escape(secret)}(?!{_LETTER})"
    return re.escape(secret)
