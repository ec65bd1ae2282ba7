"""What two sequences have in common, in time that grows in step with their length."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import pairwise

Pairs = list[tuple[int, int]]  # Each is an index in what was sent, and one in what is stored.


def refine(pairs: Pairs, sent: Sequence[Hashable], stored: Sequence[Hashable]) -> Pairs:
    """Add the pairs of equal keys that lie between those that are known."""
    refined = []
    for (start, start_at), (stop, stop_at) in pairwise([(-1, -1), *pairs, (len(sent), len(stored))]):
        if stop - start > 1 and stop_at - start_at > 1:
            found = _common(sent[start + 1 : stop], stored[start_at + 1 : stop_at])
            refined += [(start + 1 + index, start_at + 1 + at) for index, at in found]
        refined.append((stop, stop_at))
    return refined[:-1]


def _common(sent: Sequence[Hashable], stored: Sequence[Hashable], *, split: bool = True) -> Pairs:
    """A long common subsequence, found as patience diff does. `difflib` takes quadratic time or worse."""
    if inside := _inside(stored, sent):
        return [(index, at) for at, index in enumerate(inside)]
    if split and (anchors := unique_pairs(sent, stored)):
        pairs = []
        for (start, start_at), (stop, stop_at) in pairwise([(-1, -1), *anchors, (len(sent), len(stored))]):
            between = sent[start + 1 : stop], stored[start_at + 1 : stop_at]
            found = _common(*between, split=False) if all(between) else []
            pairs += [*((start + 1 + index, start_at + 1 + at) for index, at in found), (stop, stop_at)]
        return pairs[:-1]
    if inside := _inside(sent, stored):
        return list(enumerate(inside))
    same = next(at for at, (one, other) in enumerate(zip(sent, stored, strict=False)) if one != other)
    return [(at, at) for at in range(same)]


def _inside(part: Sequence[Hashable], whole: Sequence[Hashable]) -> list[int]:
    """Where `whole` has all the items of `part`, in their order. Empty if it has not."""
    places: list[int] = []
    for at, item in enumerate(whole):
        if len(places) < len(part) and item == part[len(places)]:
            places.append(at)
    return places if len(places) == len(part) else []


def unique_pairs(sent: Sequence[Hashable], stored: Sequence[Hashable]) -> Pairs:
    """The longest run, in the same order on both sides, of the keys that each side has once."""
    counts = Counter(sent), Counter(stored)
    places = {key: at for at, key in enumerate(stored) if counts[0][key] == counts[1][key] == 1}
    pairs = [(index, places[key]) for index, key in enumerate(sent) if key in places and key is not None]
    ends: list[int] = []  # For each length, the pair that ends the best run of that length.
    previous = []
    for number, (_, at) in enumerate(pairs):
        length = bisect_left(ends, at, key=lambda end: pairs[end][1])
        previous.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [number]
    run, number = [], ends[-1] if ends else -1
    while number >= 0:
        run.append(pairs[number])
        number = previous[number]
    return run[::-1]
