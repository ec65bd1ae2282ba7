"""A model of the API's prompt cache: which of a prompt's tokens are read, written or billed in full."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from conversations.context import family
from conversations.context.pauses import LIFETIMES, Lifetime

LOOKBACK_BLOCKS = 20

_MIN_CACHEABLE_TOKENS = {
    "fable-5-0": 512,
    "fable-5-1": 512,
    "fable-5-2": 512,
    "mythos-5-0": 512,
    "mythos-5-1": 512,
    "mythos-5-2": 512,
    "opus-5-5": 512,
    "opus-5-0": 512,
    "opus-4-7": 2048,
    "opus-4-6": 4096,
    "opus-4-5": 4096,
    "sonnet-5-5": 512,
    "haiku-5-5": 512,
    "haiku-4-5": 4096,
    "haiku-3-5": 2048,
    "haiku-3-0": 2048,
}


def min_cacheable_tokens(model: str) -> int:
    """The API ignores a marker on a shorter prefix than this."""
    return _MIN_CACHEABLE_TOKENS.get(family(model), 1024)


@dataclass(frozen=True)
class Marker:
    """A cache marker, which ends a prefix of `tokens` tokens.

    `prefixes` names that prefix, then the shorter ones that the API looks back at, longest first.
    """

    tokens: int
    prefixes: Sequence[Hashable]
    lifetime: Lifetime = "5m"


@dataclass(frozen=True)
class PromptTokens:
    """A prompt's tokens, by how they are billed."""

    uncached: int
    read: int = 0
    written: int = 0
    written_for_an_hour: int = 0  # Of those written.

    @property
    def tokens(self) -> int:
        return self.uncached + self.read + self.written

    def usage(self, output_tokens: int) -> dict[str, Any]:
        return {
            "input_tokens": self.uncached,
            "cache_read_input_tokens": self.read,
            "cache_creation_input_tokens": self.written,
            "cache_creation": {
                "ephemeral_5m_input_tokens": self.written - self.written_for_an_hour,
                "ephemeral_1h_input_tokens": self.written_for_an_hour,
            },
            "output_tokens": output_tokens,
        }


class PromptCache:
    """One model's cache, empty at first. Send it prompts in the order of their times."""

    def __init__(self, model: str) -> None:
        self._min_tokens = min_cacheable_tokens(model)
        # A prefix's tokens, its last use and its lifetime.
        self._entries: dict[Hashable, tuple[int, datetime, timedelta]] = {}

    def send(self, tokens: int, markers: Sequence[Marker], at: datetime) -> PromptTokens:
        markers = [marker for marker in markers if marker.tokens >= self._min_tokens]
        if not markers:
            return PromptTokens(tokens)
        cached = markers[-1].tokens
        read = min(cached, max(self._read(marker, at) for marker in markers))
        for marker in markers:
            if marker.tokens > read or marker.prefixes[0] not in self._entries:  # A hit keeps its lifetime.
                self._entries[marker.prefixes[0]] = marker.tokens, at, LIFETIMES[marker.lifetime]
        for_an_hour = max((marker.tokens for marker in markers if marker.lifetime == "1h"), default=0)
        return PromptTokens(tokens - cached, read, cached - read, max(for_an_hour - read, 0))

    def _read(self, marker: Marker, at: datetime) -> int:
        """The tokens of the longest live prefix that this marker finds. Reading it renews it."""
        for prefix in marker.prefixes:
            if prefix in self._entries:
                tokens, last_used, lifetime = self._entries[prefix]
                if at - last_used <= lifetime:
                    self._entries[prefix] = tokens, at, lifetime
                    return tokens
        return 0
