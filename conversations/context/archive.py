"""Many conversations' messages as columns of numbers, which numpy ranks against a question at once."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from conversations.context.relevance import TOPIC_REACH, Scores, bm25_weights, with_neighbours
from conversations.context.words import terms

# `time` is in microseconds since 1970, and `text` is a hash, by which repeats are known.
MESSAGE = np.dtype([("id", "V16"), ("time", "<i8"), ("tokens", "<u4"), ("terms", "<u4"), ("text", "<u4")])
TERM = np.dtype("<u4")

MOST_RANKED = 300
LEAST_SCORE = 0.1  # The best match scores at least 1.
SIZE_PENALTY = 0.15  # As in `recall`.
LAST_MESSAGES = 4  # Of the latest conversation, which come last even if they match nothing.


class Segment(NamedTuple):
    """One conversation: a row for each message, and the hashes of their terms, message after message."""

    messages: NDArray[np.void]
    terms: NDArray[np.uint32]


def hashed_terms(text: str) -> list[int]:
    return [crc32(term.encode()) for term in terms(text)]


class Archive:
    """Its messages are numbered from 0, through the segments in their order."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        # Joining bytes is many times quicker than joining a thousand arrays with named fields.
        self.messages = np.frombuffer(b"".join(each.messages.data for each in segments), MESSAGE)
        hashes = np.frombuffer(b"".join(each.terms.data for each in segments), TERM)
        self._times, self._lengths = self.messages["time"].copy(), self.messages["terms"].astype(np.intp)
        self._size_weights = np.maximum(self.messages["tokens"], 1) ** -SIZE_PENALTY
        numbers = np.arange(len(self.messages), dtype=np.uint64)
        # Each term's hash above its message's number, so that one term's messages lie side by side.
        self._postings = np.sort(hashes.astype(np.uint64) << np.uint64(32) | numbers.repeat(self._lengths))
        sizes = [len(each.messages) for each in segments]
        self.starts = np.cumsum([0, *sizes])
        # With a gap after each conversation, no message shares in the score of another conversation's.
        self._places = np.arange(len(numbers)) + TOPIC_REACH * np.arange(len(sizes)).repeat(sizes)

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in vars(self).values())

    def scores(self, question: str, until: int | None) -> Scores:
        """0 is no sign of relevance. A message from after `until` scores -1, and changes no other score."""
        is_known = np.full(len(self._times), True) if until is None else self._times <= until
        scores, known = np.zeros(len(is_known)), int(is_known.sum())
        mean_length = self._lengths[is_known].mean() if known else 1
        for numbers in self._holders(hashed_terms(question)):
            at, counts = np.unique(numbers[is_known[numbers]], return_counts=True)
            scores[at] += bm25_weights(counts, self._lengths[at] / max(mean_length, 1), known)
        if scores.any():
            spread = np.zeros(self._places[-1] + 1)
            spread[self._places] = scores / scores.max()
            scores = with_neighbours(spread)[self._places]
        return np.where(is_known, scores, -1)

    def ranked(self, scores: Scores) -> list[int]:
        """The messages that are worth quoting, the best first, and of equal texts only one."""
        worth = np.flatnonzero(scores >= LEAST_SCORE)[::-1]  # Among equals, the newest.
        values = scores[worth] * self._size_weights[worth]
        if len(worth) > MOST_RANKED:
            is_high = values >= np.partition(values, -MOST_RANKED)[-MOST_RANKED]
            worth, values = worth[is_high], values[is_high]
        best = worth[np.argsort(-values, kind="stable")[:MOST_RANKED]]
        numbers = np.concatenate([best, self._last(scores >= 0)])
        numbers = numbers[self.messages["tokens"][numbers] > 0]
        firsts = np.unique(self.messages["text"][numbers], return_index=True)[1]
        return list(numbers[np.sort(firsts)].tolist())

    def segment_of(self, number: int) -> int:
        return int(self.starts.searchsorted(number, side="right")) - 1

    def _last(self, is_known: NDArray[np.bool_]) -> NDArray[np.intp]:
        known = np.flatnonzero(is_known)[-LAST_MESSAGES:][::-1]
        return known[known >= self.starts[self.segment_of(known[0])]] if len(known) else known

    def _holders(self, hashes: Iterable[int]) -> Iterable[NDArray[np.intp]]:
        """For each term that is held, its messages' numbers, repeated as often as they hold it."""
        wanted = np.unique(np.fromiter(hashes, np.uint64)) << np.uint64(32)
        low = np.uint64(2**32 - 1)
        bounds = zip(
            self._postings.searchsorted(wanted), self._postings.searchsorted(wanted | low), strict=True
        )
        return ((self._postings[start:stop] & low).astype(np.intp) for start, stop in bounds if start < stop)
