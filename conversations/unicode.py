"""Unicode normalisation in time that is linear in the text, whatever the text holds."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

from conversations import patterns

PIECE = 256  # `unicodedata.normalize` sorts a run of combining marks in quadratic time, and holds the GIL.
MAX_MARKS = 30  # As in Unicode's stream-safe text format. A longer run is cut anywhere.

_OTHER_DIGITS = re.compile(r"[^\D0-9]{1,256}")
# Not the vowel signs of Indic scripts and Thai, or the voicing marks of kana: those make another word.
_OPTIONAL = re.compile(
    "[\u0300-\u036f"  # Accents
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"  # Hebrew points
    "\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06dc\u06df-\u06e4"  # Arabic vowels, hamza and tatweel
    "\u093c\u09bc\u0a3c\u0abc"  # The nukta
    "\u00ad\u061c\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufe0e\ufe0f\ufeff]"  # Invisible
)
_OWN_LETTERS = "йўї"  # Nobody leaves out their marks.
_SAME_LETTERS = {
    **dict(zip("ıøłđðħŧґ", "iolddhtг", strict=True)),
    "æ": "ae",
    "œ": "oe",
    "þ": "th",
    **dict(zip("ٱىیةہەک", "اييهههك", strict=True)),
}


def normalized(text: str) -> str:
    """The text in NFKC."""
    return text if text.isascii() else "".join(map(_nfkc, independent_pieces(text)))


def fold_case(text: str) -> str:
    """The text in NFKC, case-folded."""
    if text.isascii():
        return text.lower()
    if len(text) <= PIECE:
        return _nfkc(text).casefold()
    return "".join(_nfkc(piece).casefold() for piece in independent_pieces(text))


def fold_spelling(text: str) -> str:
    """As `fold_case`, without accents and other marks that people leave out, and with ASCII digits."""
    if text.isascii():
        return text.lower()
    return "".join(fold_case(piece).translate(_plain_letters()) for piece in independent_pieces(text))


def ascii_digits(text: str) -> str:
    """The text with every script's digits as 0 to 9. Each character keeps its place."""
    if text.isascii():
        return text
    return patterns.sub(_OTHER_DIGITS, lambda run: run[0].translate(_plain_letters()), text)


@cache
def _plain_letters() -> dict[int, str]:
    table = {ord(digit): str(int(digit)) for digit in filter(str.isdecimal, map(chr, range(0x80, 0x20000)))}
    for letter in map(chr, [*range(0x80, 0x2070), *range(0xFE00, 0xFF00)]):
        if letter in _SAME_LETTERS or _OPTIONAL.match(letter) or _is_marked(letter):
            bare = _OPTIONAL.sub("", unicodedata.normalize("NFD", letter))
            table[ord(letter)] = _SAME_LETTERS.get(bare, bare)
    return table


def _is_marked(letter: str) -> bool:
    if letter >= "\u2000" or not letter.isalpha() or letter in _OWN_LETTERS:
        return False
    return bool(_OPTIONAL.search(unicodedata.normalize("NFD", letter)))


def independent_pieces(text: str) -> Iterator[str]:
    """Short pieces of the text, cut where normalising them one by one changes nothing."""
    start = 0
    while start < len(text):
        end = start + PIECE
        last = min(end + MAX_MARKS, len(text))
        while end < last and not _can_cut(text, end):
            end += 1
        yield text[start:end]
        start = end


def _can_cut(text: str, at: int) -> bool:
    after = text[at]
    if after < "\u0300" or "\u4e00" <= after <= "\u9fff":
        return True
    if unicodedata.combining(unicodedata.normalize("NFKD", after)[0]):
        return False
    before = text[at - 3 : at]  # A Korean syllable can be made of three letters.
    return _nfkc(before + after) == _nfkc(before) + _nfkc(after)


def _nfkc(text: str) -> str:
    """In two steps, since the slow second one is skipped for text that has nothing to compose."""
    if unicodedata.is_normalized("NFKC", text):
        return text
    return unicodedata.normalize("NFC", unicodedata.normalize("NFKD", text))
