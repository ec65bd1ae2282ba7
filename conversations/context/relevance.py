"""Which earlier messages bear on a question: BM25, with embeddings added where there are any.

The index is our own because it must grow a message at a time, and answer as of any earlier turn.
"""

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from conversations.context.history import History
from conversations.context.words import terms

Scores = NDArray[np.float64]

SATURATION = 1.2  # BM25's k1
LENGTH_PENALTY = 0.4  # BM25's b
# An answer seldom repeats the words of its question, so a message shares in its neighbours' scores.
NEIGHBOUR_SHARES = {1: 0.45, 2: 0.3}
TOPIC_REACH = 8
TOPIC_SHARE = 0.6
MEANING_WEIGHT = 0.8


class TermIndex:
    def __init__(self) -> None:
        self.postings: dict[str, tuple[array[int], array[int]]] = {}  # Positions, and the count at each.
        self.lengths = array("i")

    def add(self, history: History, position: int) -> None:
        counts = Counter(terms(history.entries[position].text))
        self.lengths.append(counts.total())
        for term, count in counts.items():
            positions, frequencies = self.postings.setdefault(term, (array("i"), array("i")))
            positions.append(position)
            frequencies.append(count)


def relevance(history: History, end: int, question: str, cosines: Sequence[float] = ()) -> Scores:
    """A score for each of the first `end` messages. 0 is no sign of relevance."""
    scores = _scaled(_bm25(history.index(TermIndex, end), end, question))
    known = np.array(cosines[:end], dtype=np.float64)
    if not np.isnan(known).all():
        scores[: len(known)] += MEANING_WEIGHT * _scaled(
            np.nan_to_num(known - np.nanmedian(known)).clip(0) ** 2
        )
    return with_neighbours(scores)


def _bm25(index: TermIndex, end: int, question: str) -> Scores:
    lengths = np.array(index.lengths[:end])
    relative_lengths = lengths / max(lengths.mean(), 1)
    scores = np.zeros(end)
    for term in sorted(index.postings.keys() & terms(question)):
        positions, frequencies = index.postings[term]
        holders = bisect_left(positions, end)
        at, counts = np.array(positions[:holders], dtype=np.intp), np.array(frequencies[:holders])
        scores[at] += bm25_weights(counts, relative_lengths[at], end)
    return scores


def bm25_weights(counts: NDArray[np.intp], relative_lengths: Scores, messages: int) -> Scores:
    """What a term adds to each message that holds it, of so many `messages` in all."""
    rarity = np.log(1 + (messages - len(counts) + 0.5) / (len(counts) + 0.5))
    damping = SATURATION * (1 - LENGTH_PENALTY + LENGTH_PENALTY * relative_lengths)
    weights: Scores = rarity * counts / (counts + damping)
    return weights


def _scaled(scores: Scores) -> Scores:
    return scores / (scores.max() or 1)


def with_neighbours(scores: Scores) -> Scores:
    padded = np.pad(scores, TOPIC_REACH)
    windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * TOPIC_REACH + 1)
    shared: Scores = scores + TOPIC_SHARE * windows.mean(axis=1)
    for distance, share in NEIGHBOUR_SHARES.items():
        shared += share * np.maximum(windows[:, TOPIC_REACH - distance], windows[:, TOPIC_REACH + distance])
    return shared
