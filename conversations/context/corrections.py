"""Operators' corrections, and applying them to text that is derived from the messages."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Self

from conversations.context.words import UNSPACED

REMOVED = "[removed]"  # In place of a value that was struck out.

_LETTER = rf"[^\W_{UNSPACED}]"


class Replacement(NamedTuple):
    old: str
    new: str


class StoredCorrection(NamedTuple):
    """An edited memory item, or a key fact that was corrected or struck out."""

    text: str  # What the model is told. Empty for a fact that was struck out.
    position: int  # Of the message that it corrects.
    original: str = ""
    replacements: tuple[Replacement, ...] = ()
    made_at: datetime | None = None
    kind: str = ""  # Of the memory item, if it is one.


@dataclass(frozen=True)
class Corrections:
    lines: tuple[str, ...] = ()  # What the model is told, oldest first.
    replacements: tuple[Replacement, ...] = ()

    @classmethod
    def of(cls, oldest_first: Iterable[StoredCorrection]) -> Self:
        """Where two correct the same value, the later one wins."""
        table: dict[str, str] = {}
        told: list[StoredCorrection] = []
        for correction in oldest_first:
            own = dict(correction.replacements)
            earlier = cls(
                replacements=tuple(Replacement(*pair) for pair in table.items() if pair[0] not in own)
            )
            text = earlier.limited_to(correction.original).apply(correction.text)
            for old, new in correction.replacements:
                shown = table.get(old, old)
                if shown not in (old, new, REMOVED):
                    table.setdefault(shown, new)  # A summary may have been written with it meanwhile.
                table[old] = new
                later = cls(replacements=(Replacement(shown, new),))
                told = [
                    each._replace(text=later.apply(each.text)) if holds(each.original, old) else each
                    for each in told
                ]
            told.append(correction._replace(text=text))
        lines = tuple(dict.fromkeys(each.text for each in told if each.text))
        return cls(lines, tuple(Replacement(old, new) for old, new in table.items() if old != new))

    def apply(self, text: str, operator_sentences: Sequence[str] = ()) -> str:
        """An operator's sentence that names both the old value and the new one is left as it is."""
        if not self.replacements:
            return text
        for sentence in operator_sentences:
            if self._names_both(sentence) and sentence in text:
                return sentence.join(self.apply(part, operator_sentences) for part in text.split(sentence))
        return self._pattern.sub(lambda match: self._table[match[0]], text)

    def limited_to(self, text: str) -> "Corrections":
        """The corrections of values that `text` holds."""
        return Corrections(replacements=tuple(each for each in self.replacements if holds(text, each.old)))

    def _names_both(self, sentence: str) -> bool:
        return any(holds(sentence, old) and holds(sentence, new) for old, new in self.replacements)

    @cached_property
    def _table(self) -> dict[str, str]:
        # "Sam" becomes "Sam Lee" only where it is not "Sam Lee" already.
        return {new: new for old, new in self.replacements if holds(new, old)} | dict(self.replacements)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(_whole, sorted(self._table, key=len, reverse=True))))


def holds(text: str, value: str) -> bool:
    """Whether `text` has the whole value: 482130 does not hold 48213, nor $40.50 $40."""
    return value in text and bool(re.search(_whole(value), text))


def _whole(value: str) -> str:
    before = rf"(?<!{_LETTER})" if re.match(_LETTER, value[0]) else ""
    after = rf"(?!{_LETTER})" if re.match(_LETTER, value[-1]) else ""
    before += r"(?<!\d\.)" if value[0].isdigit() else ""
    after += r"(?!\.\d|,\d{3}(?!\d))" if value[-1].isdigit() else ""
    return f"{before}{re.escape(value)}{after}"
