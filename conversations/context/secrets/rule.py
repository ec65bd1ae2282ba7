"""What the rules for secrets are made of."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from conversations import patterns
from conversations.unicode import ascii_digits

MASK = "[secret]"

Span = tuple[int, int]

# Beyond ASCII, what a secret may hold: the letters of scripts that have spaces, currency signs and emoji.
LETTERS = (
    "\u00a2-\u00aa\u00ac-\u00ba\u00bc-\u00be\u00c0-\u060b\u0620-\u06d3\u06d5-\u0963\u0966-\u0dff\u10a0-\u10ff"
    "\u1e00-\u1fff\u20a0-\u20bf\u2600-\u27bf\ufe0f\U0001f300-\U0001faff"
)
# A word of these may stand next to a secret with no space between.
JOINED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
INNER = f"!#-&(-_a-~{LETTERS}"
LAST = f"!#-&*+/-9=@-Z^_a-z~{LETTERS}"  # Not the punctuation that follows a word.

_WIDE = re.compile("[Ａ-Ｚａ-ｚ＠＃＄％＆＊＿－\u00a0\u2009\u202f\u3000]")
_NOT_OF_A_WORD = re.compile("[\x00-@[-`{-\u00bf\u20a0-\u27bf\U0001f300-\U0001faff]")


@dataclass(frozen=True)
class Rule:
    """A pattern whose group `value` is a secret. It runs only on text that holds one of its hints."""

    hints: frozenset[str]
    pattern: re.Pattern[str]
    confirm: Callable[[re.Match[str]], bool]

    def spans(self, text: str) -> Iterator[Span]:
        for match in patterns.finditer(self.pattern, text):
            if MASK[:-1] not in match["value"] and self.confirm(match):
                yield match.span("value")


def rule(hints: str, pattern: str, confirm: Callable[[re.Match[str]], bool] = bool) -> Rule:
    # ASCII, so that a word ends where Chinese text begins.
    return Rule(frozenset(hints.split()), re.compile(pattern, re.ASCII | re.IGNORECASE), confirm)


class Hints:
    """Most texts hold none, and finding that out is many times quicker than running the rules."""

    def __init__(self, hints: Iterable[str], in_place: Mapping[str, re.Pattern[str]]) -> None:
        self._all = set(hints)
        self._ascii = set(filter(str.isascii, self._all))
        self._in_place = in_place

    def found_in(self, text: str) -> set[str]:
        found: set[str] = set()
        for start in range(0, len(text), patterns.WINDOW):
            lowered = text[start : start + patterns.WINDOW + patterns.OVERLAP].lower()
            held = [hint for hint in (self._ascii if lowered.isascii() else self._all) if hint in lowered]
            found.update(
                hint for hint in held if hint not in self._in_place or self._in_place[hint].search(lowered)
            )
        return found


def is_word(value: str) -> bool:
    """Whether it is written as an ordinary word is, in any script."""
    if value.isalpha() and value.isupper():
        return len(value) <= 5
    parts = re.split("[-'/]", value)
    is_plain = all(part[1:] == part[1:].lower() and not _NOT_OF_A_WORD.search(part) for part in parts)
    return is_plain or not any(map(str.isalnum, value))


def plain(text: str) -> str:
    """With ASCII in place of other scripts' digits and of wide letters. Each character keeps its place."""
    return text if text.isascii() else patterns.sub(_WIDE, _narrow, ascii_digits(text))


def masked(text: str, spans: Iterable[Span]) -> str:
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _narrow(wide: re.Match[str]) -> str:
    return " " if wide[0].isspace() else chr(ord(wide[0]) - 0xFEE0)
