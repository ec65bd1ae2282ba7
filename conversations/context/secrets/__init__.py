"""Finding and masking passwords, keys, tokens and card numbers."""

import re
from collections.abc import Iterator

from conversations import patterns
from conversations.context.secrets import cards, commands, languages, wording
from conversations.context.secrets.rule import MASK, Hints, Span
from conversations.unicode import ascii_digits

__all__ = ["MASK", "has_secret", "mask", "secrets_in"]

_RULES = (*wording.RULES, *commands.RULES)
_HINTS = Hints([*(hint for rule in _RULES for hint in rule.hints), *languages.HINTS], wording.HINTS_IN_PLACE)
_WIDE = re.compile("[Ａ-Ｚａ-ｚ＠＃＄％＆＊＿－\u00a0\u2009\u202f\u3000]")


def mask(text: str) -> str:
    """The text with each secret replaced by `[secret]`."""
    pieces, done = [], 0
    for start, end in sorted(_spans(text)):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def has_secret(text: str) -> bool:
    return any(_spans(text))


def secrets_in(text: str) -> list[str]:
    return [text[start:end] for start, end in _spans(text)]


def _spans(text: str) -> Iterator[Span]:
    if not text.isascii():
        text = patterns.sub(_WIDE, _narrow, ascii_digits(text))  # Each character keeps its place.
    hints = _HINTS.found_in(text)
    for rule in _RULES if hints else ():
        if not hints.isdisjoint(rule.hints):
            yield from rule.spans(text)
    if names := hints & languages.HINTS:
        yield from languages.spans(text, names)
    yield from cards.spans(text)


def _narrow(wide: re.Match[str]) -> str:
    return " " if wide[0].isspace() else chr(ord(wide[0]) - 0xFEE0)
