"""Text in the form that search compares, and the way back from a match to the words as they were written."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from conversations.unicode import fold_spelling, independent_pieces

MAX_QUERY_LENGTH = 500
MAX_GROWTH = 18  # The most characters that `searchable` makes of one: ﷺ stands for four words.

# Chinese, Japanese, Korean and emoji, where one or two characters are a whole word.
_WIDE = re.compile("[^\x00-\u2e7f]+")
# A letter, since PostgreSQL indexes nothing else, and a capital, since folded text has none of its own.
_FILLER = "X"


def fold(text: str) -> str:
    """Done here because what a database calls lower case depends on its build and its locale."""
    return fold_spelling(text)


def searchable(text: str) -> str:
    """Fold, and stretch 订单 to X订X单X, so that a trigram index can find one or two such characters."""
    if text.isascii():
        return text.lower()
    pieces = [""]
    for folded in map(fold, independent_pieces(text)):
        piece = folded if folded.isascii() else _WIDE.sub(_stretch, folded)
        if piece:  # One of nothing but marks must not hide the filler before it.
            pieces.append(piece.removeprefix(_FILLER) if pieces[-1].endswith(_FILLER) else piece)
    return "".join(pieces)


def spans(text: str, query: str) -> Iterator[tuple[int, int]]:
    """The start and end of each place where `text` holds `query`."""
    pieces = [text] if text.isascii() else list(independent_pieces(text))
    folded_pieces = list(map(fold, pieces))
    starts, folded_starts = ([0, *accumulate(map(len, each[:-1]))] for each in (pieces, folded_pieces))

    def unfolded(offset: int) -> int:
        # Folding changes lengths (ß becomes ss), so find the longest prefix that folds to this many.
        index = bisect_right(folded_starts, offset) - 1
        piece, inside = pieces[index], offset - folded_starts[index]
        if not piece.isascii():
            ends = range(len(piece) + 1)
            inside = bisect_right(ends, inside, key=lambda end: len(fold(piece[:end]))) - 1
        return starts[index] + inside

    folded, wanted, end = "".join(folded_pieces), fold(query), 0
    while wanted and (at := folded.find(wanted, end)) >= 0:
        start, end = unfolded(at), at + len(wanted)
        yield start, max(unfolded(end), start + 1)


def holds(text: str, query: str) -> bool:
    return bool(wanted := fold(query)) and wanted in fold(text)


def refolded(stored: str) -> str:
    """What `searchable` makes today of a text that an earlier version of it made."""
    return searchable(stored.replace(_FILLER, ""))


def _stretch(wide: re.Match[str]) -> str:
    return wide[0].replace("", _FILLER)
