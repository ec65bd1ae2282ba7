"""Unicode normalisation in time that is linear in the text, whatever the text holds."""

import unicodedata
from collections.abc import Iterator

PIECE = 256  # `unicodedata.normalize` sorts a run of combining marks in quadratic time, and holds the GIL.
MAX_MARKS = 30  # As in Unicode's stream-safe text format. A longer run is cut anywhere.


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
