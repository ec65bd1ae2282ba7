"""Prompt tokens that were billed and that no record holds, such as a system prompt that was left out."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median_low
from typing import Self

from conversations.context import Source
from conversations.lab.calls import Call
from conversations.lab.recorded import Recorded

# A smaller gap between the bill and our count may be the count's own error.
ERROR_SHARE, ERROR_TOKENS = 0.25, 200
SMALLEST_CALLS = 3


def beyond_error(gap: int, counted: int) -> int:
    return gap if gap > counted * ERROR_SHARE + ERROR_TOKENS else 0


@dataclass(frozen=True)
class Unseen:
    """No strategy can cut what it cannot see, so every candidate pays for these."""

    in_every_call: int = 0  # Taken for part of the system prompt, and so cached with it.
    on_top: dict[Call, int] = field(default_factory=dict)  # Taken to be new in that call.

    @classmethod
    def of(cls, source: Source, recorded: Recorded, calls: Iterable[Call]) -> Self:
        counted = {
            call: _counted(source, recorded, call)
            for call in calls
            if call.reply.start in recorded.prompt_tokens
        }
        gaps = {call: recorded.prompt_tokens[call.reply.start] - tokens for call, tokens in counted.items()}
        # The count's error grows with a prompt, so the smallest ones show best what all have in common.
        smallest = sorted(counted, key=counted.__getitem__)[:SMALLEST_CALLS]
        common = median_low([beyond_error(gaps[call], counted[call]) for call in smallest] or [0])
        return cls(common, {call: beyond_error(gap - common, counted[call]) for call, gap in gaps.items()})

    def tokens_in(self, call: Call) -> int:
        return self.in_every_call + self.on_top.get(call, 0)


def _counted(source: Source, recorded: Recorded, call: Call) -> int:
    """Of what the request is known to have held, or else of all that it could have."""
    sent, totals = recorded.sent.get(call.reply.start), source.history.totals
    spans = sent.spans if sent else [range(call.reply.start)]
    messages = sum(totals[span.stop] - totals[span.start] for span in spans if span.stop < len(totals))
    return math.ceil((source.head_tokens + messages + (sent.added_tokens if sent else 0)) * source.factor)
