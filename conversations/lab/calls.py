"""The model calls that a transcript stands for: one for each reply."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from conversations.context import Settings, Source
from conversations.context.history import starts_reply
from conversations.context.scene import Scene


@dataclass(frozen=True)
class Call:
    reply: range  # Assistant messages in a row are one reply.
    turn: int
    always_sent_from: int  # Every strategy sends the messages from this position on.
    at: datetime
    output_tokens: int


def calls_in(source: Source) -> Iterator[Call]:
    entries, now = source.history.entries, datetime.now(UTC)
    at = datetime.min.replace(tzinfo=UTC)
    for start in range(len(entries)):
        if not starts_reply(entries, start):
            continue
        stop = next(
            (to for to in range(start, len(entries)) if entries[to].role != "assistant"), len(entries)
        )
        scene = Scene(source, Settings(), start)
        at = max(at, entries[start - 1].created_at or now)  # Position orders messages, whatever their times.
        output = math.ceil(sum(entry.tokens for entry in entries[start:stop]) * source.factor)
        yield Call(range(start, stop), max(scene.turns, 1), scene.latest_cut, at, output)
