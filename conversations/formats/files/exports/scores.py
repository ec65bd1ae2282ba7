"""Scores in a tracer's export. They follow the calls of their trace, so that those are stored first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from conversations.formats.feedback import TracedScore
from conversations.formats.files.base import Found, Problem
from conversations.formats.files.exports import calls
from conversations.formats.files.exports.spool import Part
from conversations.formats.providers.values import as_object

LAST = datetime(3000, 1, 1, tzinfo=UTC)  # The start of a session's score, which waits for every trace.


@dataclass
class Scored:
    step_id: Any  # Empty for the whole trace.
    score: TracedScore | str  # Or why it cannot be used.
    is_average: bool = False  # Of scores that the file may also have one by one.


def after_calls(
    parts: list[Part], assemble: Callable[[list[Part]], Iterator[Found | Problem]]
) -> Iterator[Found | Problem]:
    steps = [part for part in parts if not isinstance(part.value, Scored)]
    scored = [part for part in parts if isinstance(part.value, Scored)]
    if steps:
        yield from assemble(steps)
    keys = _call_keys(steps) if scored else {}
    single = {_what(part.value) for part in scored if not part.value.is_average}
    for part in scored:
        if isinstance(score := part.value.score, str):
            yield part.found({"warnings": [score]})
        elif not (part.value.is_average and _what(part.value) in single):
            score.call_keys = keys.get(part.value.step_id or None, [])
            yield part.found({"score": score})


def _what(scored: Scored) -> tuple[Any, str]:
    return scored.step_id, scored.score if isinstance(scored.score, str) else scored.score.name


def _call_keys(steps: list[Part]) -> dict[Any, list[str]]:
    """By step, the keys that the calls under it may be stored with. None has those of the whole trace."""
    by_id, keys = {part.value.id: part for part in steps}, dict[Any, list[str]]()
    for step in (part.value for part in steps if part.value.call):
        own = [step.call["key"], as_object(step.call.get("response")).get("id")]
        for step_id in {None, step.id, *(each.id for each in calls.ancestors(step, by_id))}:
            keys.setdefault(step_id, []).extend(str(key) for key in own if key)
    return keys
