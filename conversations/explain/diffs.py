"""Differences between two texts, in the forms that the pages show."""

from conversations.summaries.diffs import Piece, diff

CONTEXT = 160  # Characters that are kept on each side of a change.


def both_sides(before: str, after: str) -> tuple[list[Piece], list[Piece]]:
    pieces = diff(before, after)
    return [each for each in pieces if each.change != "added"], [
        each for each in pieces if each.change != "removed"
    ]


def shortened(before: str, after: str) -> list[Piece]:
    """The changes, without the long stretches between them. Empty if there are none."""
    pieces: list[Piece] = []
    for piece in diff(f"{before}\n", f"{after}\n") if before != after else []:
        if pieces and piece.change == pieces[-1].change:
            piece = piece._replace(text=pieces.pop().text + piece.text)
        pieces.append(piece)
    return [
        piece._replace(text=_ends(piece.text, head=at > 0, tail=at < len(pieces) - 1))
        if piece.change == "same" and len(piece.text) > 3 * CONTEXT
        else piece
        for at, piece in enumerate(pieces)
    ]


def _ends(text: str, *, head: bool, tail: bool) -> str:
    start, end = text[:CONTEXT], text[-CONTEXT:]
    kept = [
        (start.rpartition("\n")[0] or start) if head else "",
        "⋯",
        (end.partition("\n")[2] or end) if tail else "",
    ]
    return "\n".join(filter(None, kept))
