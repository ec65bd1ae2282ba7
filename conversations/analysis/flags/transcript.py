"""The flags that a transcript shows by itself. Nothing here reads a database."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from conversations.analysis.flags.requests_for_people import asks_for_person
from conversations.analysis.flags.tools import has_failed
from conversations.context.blocks import (
    Block,
    Content,
    as_json,
    block_text,
    blocks_of,
    is_call,
    is_result,
    kind_of,
    starts_turn,
)
from conversations.models.flags import FlagKind

REPEATS = 3  # Of a reply, of a question, or of a tool call that got the same result each time.
REPEATS_WITH_NEWS = 6  # Of a tool call whose results differ, as when a job is polled.
SHORTEST_REPEAT = 20  # Bytes. "Yes" and "You're welcome" are repeated in sound chats.
SAME_REPLY, SAME_QUESTION = "the same reply", "the same question"

_REFUSAL = re.compile(
    r"(?:(?:i'm |i am )?sorry,? |i apologi[sz]e,? )?(?:but )?"
    r"i(?: can't| cannot| won't|'m (?:not able|unable) to| am (?:not able|unable) to) "
    r"(?:help|assist|comply)(?: you)? with (?:that|this)(?: request)?[.!]?"
)


class Finding(NamedTuple):
    position: int
    kind: FlagKind
    subject: str = ""


def find(messages: Iterable[tuple[int, str, Content]]) -> Iterator[Finding]:
    """Each message is its position, role and content, and they are in order."""
    reader = _Reader()
    for position, role, content in messages:
        for kind, subject in dict.fromkeys(reader.read(role, content)):
            yield Finding(position, kind, subject)


@dataclass
class _Run:
    """How many times in a row the same text has come."""

    text: str = ""
    length: int = 0

    def is_loop_with(self, text: str) -> bool:
        self.text, self.length = text, self.length + 1 if text == self.text else 1
        return self.length == REPEATS and len(text.encode()) >= SHORTEST_REPEAT


@dataclass
class _Reader:
    calls: dict[str, tuple[str, str]] = field(default_factory=dict)  # The name and input, by id.
    made: Counter[tuple[str, str]] = field(default_factory=Counter)
    results: dict[tuple[str, str], set[int]] = field(default_factory=dict)
    failing: set[tuple[str, str]] = field(default_factory=set)
    replies: _Run = field(default_factory=_Run)
    questions: _Run = field(default_factory=_Run)

    def read(self, role: str, content: Content) -> Iterator[tuple[FlagKind, str]]:
        blocks = blocks_of(content)
        said = "\n".join(block_text(block) for block in blocks if kind_of(block) == "text")
        words = " ".join(said.lower().replace("’", "'").split())
        if starts_turn(role, content):
            self._start_turn()
            if words and self.questions.is_loop_with(words):
                yield FlagKind.LOOP, SAME_QUESTION
        if role == "user" and asks_for_person(said):
            yield FlagKind.WANTS_HUMAN, ""
        for block in blocks:
            if is_call(block):
                yield from self._call(block)
            elif is_result(block):
                yield from self._result(block)
        if role == "assistant" and words and not any(kind_of(block) == "tool_use" for block in blocks):
            if self.replies.is_loop_with(words):
                yield FlagKind.LOOP, SAME_REPLY
            if _REFUSAL.fullmatch(words):
                yield FlagKind.REFUSAL, ""

    def _start_turn(self) -> None:
        """A customer may ask for the same lookup again, so only calls that keep failing are counted on."""
        self.made = Counter({call: self.made[call] for call in self.failing})
        self.results = {call: self.results[call] for call in self.failing}

    def _call(self, block: Block) -> Iterator[tuple[FlagKind, str]]:
        call = str(block.get("name") or ""), as_json(block.get("input"))
        self.calls[str(block.get("id"))] = call
        self.made[call] += 1
        is_unchanged = len(self.results.get(call, ())) <= 1
        if self.made[call] == (REPEATS if is_unchanged else REPEATS_WITH_NEWS):
            yield FlagKind.LOOP, call[0]

    def _result(self, block: Block) -> Iterator[tuple[FlagKind, str]]:
        call = self.calls.pop(str(block.get("tool_use_id")), ("", ""))
        self.results.setdefault(call, set()).add(hash(block_text(block)))
        if has_failed(block):
            self.failing.add(call)
            yield FlagKind.TOOL_ERROR, call[0]
        else:
            self.failing.discard(call)
