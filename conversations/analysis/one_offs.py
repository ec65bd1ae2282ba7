"""Telling the misses that happen once, and that no bot can avoid, by the calls before and after them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from conversations.analysis.causes import Cause, Kind
from conversations.analysis.neighbours import MOST_SETUPS

_OF_PROMPT = (Cause.SYSTEM, Cause.TOOLS)


class Use(NamedTuple):
    """A call's use of a setup."""

    exchange_id: int
    conversation: Hashable
    owner: Hashable  # Its user; or its conversation, where there are too few users to tell by.
    model: str
    setup: int
    wording: int
    lines: int  # How many its prompt and tools have.
    has_read: bool


def find(uses: Sequence[Use], missed: Collection[int]) -> dict[tuple[int, Cause], Kind]:
    """The kind that a call's miss has, if it has one of that cause. The uses are an agent's, in time order.

    `missed` has the ids of the calls that missed anything.
    """
    if len({each.setup for each in uses}) < 2:
        return {}
    starts = list({each.conversation: each for each in reversed(uses)}.values())
    places = {each.exchange_id: at for at, each in enumerate(uses)}
    starts.sort(key=lambda each: places[each.exchange_id])
    found = {
        (each.exchange_id, cause): Kind.FIRST_USE
        for each in _first_uses(starts, missed)
        for cause in _OF_PROMPT
    }
    for _, after in _switches(uses, starts, attrgetter("model")):
        found[after.exchange_id, Cause.MODEL] = Kind.RELEASE
    for before, after in _switches(uses, starts, attrgetter("setup")):
        # A clock also moves on for good, but leaves the wording as it is.
        causes = [Cause.SETTINGS, *(_OF_PROMPT if before.wording != after.wording else ())]
        found |= {(after.exchange_id, cause): Kind.RELEASE for cause in causes}
    return found


def _first_uses(starts: Sequence[Use], missed: Collection[int]) -> Iterator[Use]:
    """The conversations that began on a prompt which belongs to no one customer or moment."""
    places = defaultdict(list)
    for at, each in enumerate(starts):
        places[each.setup].append(at)
    if len(starts) == 2 and starts[0].lines != starts[1].lines:  # A customer's name adds no line.
        yield starts[1]
    are_releases = len(places) == len({each.wording for each in starts}) <= MOST_SETUPS
    are_side_by_side = any(own[-1] - own[0] >= len(own) for own in places.values())
    if not (are_releases or are_side_by_side):
        return
    for own in places.values():
        first, *later = (starts[at] for at in own)
        if any(
            each.owner != first.owner and each.has_read and each.exchange_id not in missed for each in later
        ):
            yield from (first, *later)


def _switches(
    uses: Sequence[Use], starts: Sequence[Use], key: Callable[[Use], Hashable]
) -> Iterator[tuple[Use, Use]]:
    """Two calls in a row of a conversation, between which the whole agent changed for good."""
    if len(set(map(key, uses))) > MOST_SETUPS:
        return
    latest: dict[Hashable, Use] = {}
    pairs = []
    for each in uses:
        if key(before := latest.get(each.conversation, each)) != key(each):
            pairs.append((before, each))
        latest[each.conversation] = each
    moves = {(key(before), key(after)) for before, after in pairs}
    last_start = {key(each): at for at, each in enumerate(starts)}
    first_start = {key(each): at for at, each in reversed(list(enumerate(starts)))}
    for before, after in pairs:
        old, new = key(before), key(after)
        if (new, old) not in moves and first_start.get(new, -1) > last_start.get(old, -1):
            yield before, after
