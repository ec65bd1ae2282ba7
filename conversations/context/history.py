"""A conversation's messages, with the running totals that let a strategy cut it without reading it all."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Protocol, Self, TypeVar

from cachetools import LRUCache

from conversations.context import blocks
from conversations.context.blocks import THINKING, Content, blocks_of, kind_of
from conversations.context.shortening import BULKY_TOKENS, shortened
from conversations.context.tokens import MESSAGE_TOKENS, count_content
from conversations.context.validity import EMPTY_TOKENS, NO_RESULT_TOKENS


@dataclass(frozen=True)
class Entry:
    role: str
    content: Content
    tokens: int
    created_at: datetime | None = None
    pinned: bool = False

    @classmethod
    def of(
        cls, role: str, content: Content, created_at: datetime | None = None, pinned: bool = False
    ) -> Self:
        return cls(role, content, count_content(content), created_at, pinned)

    @cached_property
    def starts_turn(self) -> bool:
        return blocks.starts_turn(self.role, self.content)

    @property
    def speaker(self) -> str:
        return "tool" if self.role == "user" and not self.starts_turn else self.role

    @property
    def text(self) -> str:
        return blocks.text_of(self.content)

    @property
    def calls(self) -> Counter[str]:
        """The ids of the tool calls that the next message must answer."""
        return self._ids("tool_use", "id")

    @cached_property
    def short_content(self) -> Content:
        return shortened(self.content) if self.tokens > BULKY_TOKENS else self.content

    def weight_after(self, previous: "Entry | None") -> int:
        """The most that it adds to a request, with any tool result that has to be made up before it."""
        unanswered = previous.calls - self._ids("tool_result", "tool_use_id") if previous else {}
        return max(self.tokens, EMPTY_TOKENS) + MESSAGE_TOKENS + sum(unanswered.values()) * NO_RESULT_TOKENS

    def _ids(self, kind: str, field: str) -> Counter[str]:
        return Counter(str(block.get(field)) for block in blocks_of(self.content) if kind_of(block) == kind)


def starts_reply(entries: list[Entry], position: int) -> bool:
    """Whether a model call wrote it. Assistant messages in a row are one reply, and a greeting is none."""
    if entries[position].role != "assistant":
        return False
    before = (entries[at].role for at in reversed(range(position)))
    return next((role for role in before if role != "system"), None) == "user"


class Index(Protocol):
    def add(self, history: "History", position: int) -> None: ...


IndexT = TypeVar("IndexT", bound=Index)
T = TypeVar("T")


class History:
    """An append-only list of messages. Each list of totals starts at 0, so it has one item more."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries: list[Entry] = []
        self.totals = [0]
        self.thinking = [0]  # What stripping the thinking would save.
        self.shortenable = [0]  # What shortening the tool results would save.
        self.turn_starts: list[int] = []
        self.pinned: list[int] = []
        self.compactions: list[int] = []
        self._indexes: dict[type, tuple[Any, int]] = {}
        self._cache: LRUCache[Hashable, Any] = LRUCache(64)
        for entry in entries:
            self.append(entry)

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def indexed_tokens(self) -> int:
        """How much its indexes have read, all together."""
        return sum(self.totals[read] for _, read in self._indexes.values())

    @property
    def cached_count(self) -> int:
        """How many results `cached` holds."""
        return len(self._cache)

    def append(self, entry: Entry) -> None:
        position, content = len(self), blocks_of(entry.content)
        self.totals.append(self.totals[-1] + entry.weight_after(self.entries[-1] if position else None))
        self.thinking.append(
            self.thinking[-1] + count_content([b for b in content if kind_of(b) in THINKING])
        )
        is_bulky = entry.speaker == "tool" and entry.short_content != entry.content
        self.shortenable.append(
            self.shortenable[-1] + (entry.tokens - count_content(entry.short_content) if is_bulky else 0)
        )
        if entry.starts_turn:
            self.turn_starts.append(position)
        if entry.pinned:
            self.pinned.append(position)
        if any(map(blocks.is_signed_compaction, content)):
            self.compactions.append(position)
        self.entries.append(entry)

    def index(self, kind: type[IndexT], upto: int) -> IndexT:
        """The history's index of that kind, which has read at least the first `upto` messages."""
        index: IndexT
        index, read = self._indexes.get(kind) or (kind(), 0)
        for position in range(read, upto):
            index.add(self, position)
        self._indexes[kind] = index, max(read, upto)
        return index

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Cache a result that later messages cannot change. Cuts move in steps, so most turns reuse one."""
        if key not in self._cache:
            self._cache[key] = compute()
        result: T = self._cache[key]
        return result
