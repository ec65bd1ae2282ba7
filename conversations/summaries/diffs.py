"""What changed between two versions of a summary, word by word."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

# Chinese has no spaces, so each of its characters is a word.
_WORD = re.compile(r"[⺀-鿿]|[^\W⺀-鿿]+|\s+|.")
# Matching is quadratic, so a passage with more pairs of words than this shows as replaced whole.
_MAX_PAIRS = 4_000_000


class Piece(NamedTuple):
    change: str  # "same", "removed" or "added"
    text: str


def diff(old: str, new: str) -> list[Piece]:
    pieces: list[Piece] = []
    for before, after in _aligned_parts(old.splitlines(keepends=True), new.splitlines(keepends=True)):
        for was, now in _aligned_parts(_WORD.findall(before), _WORD.findall(after)):
            pieces += [Piece("same", now)] if was == now else [Piece("removed", was), Piece("added", now)]
    return [piece for piece in pieces if piece.text]


def _aligned_parts(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    """Both texts, cut into stretches that are alike or that took each other's place."""
    if old == new or len(old) * len(new) > _MAX_PAIRS:
        yield "".join(old), "".join(new)
        return
    for _, old_start, old_end, new_start, new_end in SequenceMatcher(str.isspace, old, new).get_opcodes():
        yield "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
