"""Lining up a request's messages with a stored transcript. Both are lists of digests.

A bot trims in its own way, and people repeat themselves, so several line-ups may fit. Each candidate starts
from a guess at the last pair that matches, is followed backwards, and scores a point for each match that it
reaches without a jump. Going on from the transcript's end is the likeliest thing for a call to do, so that
gets a bonus.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

CONTINUES_BONUS = 1.5
CLAIMS_BONUS = 2
CONVINCING = 2  # Below this, a match is as likely to be the same words said twice.
GUESSES = 4


@dataclass
class Match:
    pairs: dict[int, int] = field(default_factory=dict)  # From a request's index to the transcript's.
    altered: set[int] = field(default_factory=set)  # Paired though they differ, such as a shortened result.
    score: float = 0
    continues: bool = False  # It reaches the transcript's last message.
    claims: bool = False  # The call's reply is stored already, because a later call was recorded first.

    @property
    def last(self) -> tuple[int, int]:
        return max(self.pairs.items(), default=(-1, -1))


def align(stored: Sequence[int], sent: Sequence[int], unclaimed: Sequence[int] = ()) -> Match:
    """`unclaimed` are the places where the transcript has this call's reply with no call of its own."""
    if not stored or not sent:
        return Match()
    if not unclaimed and len(sent) > len(stored) and sent[: len(stored)] == stored:
        return Match(dict(enumerate(range(len(stored)))), score=len(stored) + CONTINUES_BONUS, continues=True)
    places, matches = _places(stored), []
    for index, at in dict.fromkeys(_guesses(stored, sent, places, unclaimed)):
        match = _follow(stored, sent, places, index, at)
        match.claims = index == len(sent) - 1 and at + 1 in unclaimed
        match.continues = at == len(stored) - 1
        # A first message, matched at the start, is a regenerated first reply or an edited second message.
        opens = (index, at) == (0, 0) and (len(sent) > 1 or len(stored) == 2)
        match.score += CONTINUES_BONUS * match.continues + CLAIMS_BONUS * match.claims
        if match.score >= CONVINCING or opens:
            matches.append(match)
    return max(matches, key=lambda match: match.score, default=Match())


def align_ends(stored: Sequence[int], sent: Sequence[int]) -> Match:
    """For a request whose newest message is known to be the transcript's last."""
    if not sent:
        return Match()
    match = _follow(stored, sent, _places(stored), len(sent) - 1, len(stored) - 1)
    if sent[-1] != stored[-1]:
        match.altered.add(len(sent) - 1)
    return match


def _places(stored: Sequence[int]) -> dict[int, list[int]]:
    places: dict[int, list[int]] = defaultdict(list)
    for at, digest in enumerate(stored):
        places[digest].append(at)
    return places


def _guesses(
    stored: Sequence[int], sent: Sequence[int], places: dict[int, list[int]], unclaimed: Sequence[int]
) -> Iterator[tuple[int, int]]:
    newest = len(sent) - 1
    for at in [*(at for at in unclaimed if at == len(sent)), *unclaimed[-GUESSES:]]:
        if at and stored[at - 1] == sent[newest]:
            yield newest, at - 1
    known = [index for index, digest in enumerate(sent) if digest in places]
    for index in [index for index in known if sent[index] == stored[-1]][-GUESSES:]:
        yield index, len(stored) - 1
    for index in reversed(known[-GUESSES:]):
        same_place = [index] if index < len(stored) and stored[index] == sent[index] else []
        yield from ((index, at) for at in [*same_place, *reversed(places[sent[index]][-GUESSES:])])


def _follow(
    stored: Sequence[int], sent: Sequence[int], places: dict[int, list[int]], last: int, at: int
) -> Match:
    match = Match({last: at}, score=1)
    for index in reversed(range(last)):
        if at and stored[at - 1] == sent[index]:
            at -= 1
            match.score += 1
        elif index and at > 1 and stored[at - 2] == sent[index - 1]:
            at -= 1
            match.altered.add(index)
        elif earlier := bisect_left(places.get(sent[index], []), at):
            at = places[sent[index]][earlier - 1]
        else:
            continue
        match.pairs[index] = at
    return match
