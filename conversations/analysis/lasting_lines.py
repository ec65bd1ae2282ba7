"""Telling a prompt's lasting lines from those that vary, by how they come and go in its calls.

A line lasts if an unbroken run of conversations holds it, from more than one user. A name stays with one
user, and retrieved text comes and goes.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

SETTLED = 12  # Conversations. No varying line is expected to run through as many.
SEVERAL = 3
SIMILAR = 0.5

Lines = frozenset[int]


class Sighting(NamedTuple):
    """A call's prompt. `family` is its agent's id."""

    lines: Lines
    family: int | None
    conversation: Hashable
    owner: Hashable  # Its user; or its conversation or itself, where there are too few users to tell by.


class _Run(NamedTuple):
    owners: int
    conversations: int


def lasting_lines(sightings: Sequence[Sighting], known: Collection[Lines]) -> list[Lines]:
    """The version of each sighting. They are in time order, and `known` versions are not in question."""
    found: list[Lines] = [frozenset()] * len(sightings)
    for indexes in _families(sightings):
        own = [sightings[at] for at in indexes]
        lasting = _lasting(own).union(*known)
        versions = {lines: lines & lasting for lines in {each.lines for each in own}}
        groups = defaultdict(list)
        for at in indexes:
            groups[versions[sightings[at].lines]].append(at)
        for version, members in groups.items():
            # A version that runs beside another has no unbroken run, but all its calls have its lines.
            lines = version if version in known else _common(sightings[at] for at in members)
            for at in members:
                found[at] = lines
    return found


def is_settled(sightings: Collection[Sighting]) -> bool:
    run = _run(sightings)
    return run.owners > 1 and run.conversations >= SETTLED


def are_alike(one: Lines, other: Lines) -> bool:
    return len(one & other) >= SIMILAR * min(len(one), len(other)) if one and other else one == other


def _families(sightings: Sequence[Sighting]) -> Iterable[list[int]]:
    """Calls that 0.1.0 stored have no agent, so they go with the first that is much like them."""
    families: dict[Hashable, list[int]] = defaultdict(list)
    examples: list[Lines] = []
    for at, each in enumerate(sightings):
        if each.family is not None:
            families[each.family].append(at)
            continue
        alike = (one for one in examples if are_alike(one, each.lines))
        if (example := next(alike, None)) is None:
            examples.append(example := each.lines)
        families[example].append(at)
    return families.values()


def _common(sightings: Iterable[Sighting]) -> Lines:
    return frozenset.intersection(*{each.lines for each in sightings})


def _run(sightings: Collection[Sighting]) -> _Run:
    return _Run(len({each.owner for each in sightings}), len({each.conversation for each in sightings}))


def _lasting(sightings: Sequence[Sighting]) -> Lines:
    common = _common(sightings)
    counts = Counter(line for each in sightings for line in each.lines - common)
    once = frozenset(line for line, count in counts.items() if count == 1)
    # A conversation may keep the prompt that it began with, so it counts where it first shows each.
    firsts = list(dict.fromkeys(each._replace(lines=each.lines - common - once) for each in sightings))
    runs = _runs(firsts)
    returning = {
        line for line, own in runs.items() if len(own) > 2 or (len(own) == 2 and min(own).owners == 1)
    }
    by_chance = [run.owners for line in returning for run in runs[line] if run.conversations < SETTLED]
    # The more lines vary, the longer a run can be by chance.
    least = max(4 if len(once) > 2 * len(sightings) else 2, max(by_chance, default=0) + 2)
    return common.union(
        line
        for line, own in runs.items()
        for run in own
        if (run.owners > 1 and run.conversations >= SETTLED)
        or (run.owners >= least and line not in returning)
    )


def _runs(sightings: Sequence[Sighting]) -> dict[int, list[_Run]]:
    runs, starts = defaultdict(list), dict[int, int]()
    measured: dict[tuple[int, int], _Run] = {}
    for at, lines in enumerate([*(each.lines for each in sightings), frozenset()]):
        for line in starts.keys() - lines:
            span = starts.pop(line), at
            if span not in measured:
                measured[span] = _run(sightings[slice(*span)])
            runs[line].append(measured[span])
        starts |= dict.fromkeys(lines - starts.keys(), at)
    return runs
