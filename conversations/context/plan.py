"""What a strategy is, and what it decides."""

from collections.abc import Callable
from dataclasses import dataclass, field

from conversations.context.record import Record
from conversations.context.scene import Cut, Scene
from conversations.context.source import CacheTtl

RECENT_TURNS = 6  # No summary covers these.


@dataclass(frozen=True)
class Plan:
    cut: Cut
    record: Record = field(default_factory=Record)  # Ahead of the messages, so it should seldom change.
    # Just before the current turn, where a change costs no cache.
    turn_record: Record = field(default_factory=Record)
    reasons: tuple[str, ...] = ()  # Why a strategy that has a choice chose this, for operators.


@dataclass(frozen=True)
class Strategy:
    plan: Callable[[Scene], Plan]
    description: str
    token_budget: int | None = None
    max_turns: int | None = None
    uses_summary: bool = False
    uses_memory: bool = False
    recalls: bool = False
    waits_for_a_cut: bool = False  # It has no use for a summary or memory while the whole history fits.
    cache: bool = False
    cache_ttl: CacheTtl = "5m"


def summary_size(room: int) -> int:
    """The length to aim for in a summary that shares this room."""
    return max(150, min(room // 6, 1000))
