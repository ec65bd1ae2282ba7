"""Late calls with no time can leave a transcript in pieces. A later request may show their true order."""

from collections.abc import Sequence
from itertools import pairwise

from conversations.recording.match.transcript import Transcript


def reorder(transcript: Transcript, sent: Sequence[int]) -> None:
    """Where `sent` runs from the end of one piece on to the start of another, put them side by side."""
    gaps = [at for at, message in enumerate(transcript.messages) if message.after_gap and at]
    if not gaps:
        return
    stored = transcript.digests
    neighbours = {pair: index for index, pair in enumerate(pairwise(sent))}
    pieces = [range(start, stop) for start, stop in pairwise([0, *gaps, len(stored)]) if stop - start > 1]
    ends = {piece: neighbours.get((stored[piece[-2]], stored[piece[-1]])) for piece in pieces}
    for piece in pieces:
        entered = neighbours.get((stored[piece[0]], stored[piece[1]]))
        left = {end: other for other, end in ends.items() if end is not None and end < (entered or 0)}
        if left and transcript.messages[piece.start].after_gap:
            before = left[max(left)]
            if before.start > piece.start:
                transcript.move(before, piece.start)
            elif before.stop < piece.start:
                transcript.move(piece, before.stop)
            return
