"""Text in the form that search compares, and the way back from a match to the words as they were written."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator

# Chinese, Japanese, Korean and emoji, where one or two characters are a whole word.
_BESIDE_WIDE = re.compile("(?=[\u2e80-\U0010ffff])|(?<=[\u2e80-\U0010ffff])")
# A letter, since PostgreSQL indexes nothing else, and a capital, since folded text has none of its own.
_FILLER = "X"


def fold(text: str) -> str:
    """Done here because what a database calls lower case depends on its build and its locale."""
    if text.isascii():
        return text.lower()
    folded = unicodedata.normalize("NFKC", text).casefold()
    return folded.replace("i\u0307", "i").replace("ı", "i")  # Turkish pairs İ with i, and I with ı.


def searchable(text: str) -> str:
    """Fold, and stretch 订单 to X订X单X, so that a trigram index can find one or two such characters."""
    folded = fold(text)
    return folded if folded.isascii() else _BESIDE_WIDE.sub(_FILLER, folded)


def spans(text: str, query: str) -> Iterator[tuple[int, int]]:
    """The start and end of each place where `text` holds `query`."""

    def unfolded(offset: int) -> int:
        # Folding changes lengths (ß becomes ss), so find the longest prefix that folds to this many.
        if text.isascii():
            return offset
        return bisect_right(range(len(text) + 1), offset, key=lambda end: len(fold(text[:end]))) - 1

    for match in re.finditer(re.escape(fold(query)), fold(text)):
        start = unfolded(match.start())
        yield start, max(unfolded(match.end()), start + 1)


def holds(text: str, query: str) -> bool:
    return bool(query) and fold(query) in fold(text)
