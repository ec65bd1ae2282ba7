"""The flags that a transcript shows by itself. Nothing here reads a database."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from conversations.analysis.flags.refusals import is_refusal
from conversations.analysis.flags.repeats import REPEATS, Replies, Run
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

REPEATS_WITH_NEWS = 6  # Of a tool call whose results differ, as when a job is polled.
SAME_REPLY, SAME_QUESTION = "the same reply", "the same question"
OF_WORDS = (SAME_REPLY, SAME_QUESTION)  # The subject of any other loop is a tool.


class Finding(NamedTuple):
    position: int
    kind: FlagKind
    subject: str = ""


def find(messages: Iterable[tuple[int, str, Content]], start: int = 0) -> Iterator[Finding]:
    """Each message is a position, role and content, in order. Those before `start` may only begin a loop."""
    tools, questions, replies = _Tools(), Run(), Replies()
    for position, role, content in messages:
        blocks, is_new = blocks_of(content), position >= start
        said = "\n".join(block_text(block) for block in blocks if kind_of(block) == "text")
        words = " ".join(said.lower().replace("’", "'").split())
        found = []
        if starts_turn(role, content):
            tools.start_turn()
            if words and questions.becomes_a_loop_with(words):
                found.append((FlagKind.LOOP, SAME_QUESTION))
        if is_new and role == "user" and asks_for_person(said):
            found.append((FlagKind.WANTS_HUMAN, ""))
        found += tools.read(blocks)
        if role == "assistant" and words and not any(kind_of(block) == "tool_use" for block in blocks):
            if replies.becomes_a_loop_with(words):
                found.append((FlagKind.LOOP, SAME_REPLY))
            if is_new and is_refusal(words):
                found.append((FlagKind.REFUSAL, ""))
        if is_new:
            yield from (Finding(position, *each) for each in dict.fromkeys(found))


@dataclass
class _Tools:
    """The tool calls so far, and how they went."""

    calls: dict[str, tuple[str, str]] = field(default_factory=dict)  # The name and input, by id.
    made: Counter[tuple[str, str]] = field(default_factory=Counter)
    results: dict[tuple[str, str], set[int]] = field(default_factory=dict)
    failing: set[tuple[str, str]] = field(default_factory=set)
    errors: dict[str, list[tuple[int, str]]] = field(default_factory=dict)  # By tool: each error and input.

    def read(self, blocks: Iterable[Block]) -> Iterator[tuple[FlagKind, str]]:
        counted: set[str] = set()  # Calls made side by side are one attempt.
        for block in blocks:
            if is_call(block):
                yield from self._call(block)
            elif is_result(block):
                yield from self._result(block, counted)

    def start_turn(self) -> None:
        """A customer may ask for the same lookup again, so only calls that keep failing are counted on."""
        self.made = Counter({call: self.made[call] for call in self.failing})
        self.results = {call: self.results[call] for call in self.failing}
        self.errors = {}

    def _call(self, block: Block) -> Iterator[tuple[FlagKind, str]]:
        call = str(block.get("name") or ""), as_json(block.get("input"))
        self.calls[str(block.get("id"))] = call
        self.made[call] += 1
        is_unchanged = len(self.results.get(call, ())) <= 1
        if self.made[call] == (REPEATS if is_unchanged else REPEATS_WITH_NEWS):
            yield FlagKind.LOOP, call[0]

    def _result(self, block: Block, counted: set[str]) -> Iterator[tuple[FlagKind, str]]:
        name, given = call = self.calls.pop(str(block.get("tool_use_id")), ("", ""))
        result = hash(block_text(block))
        self.results.setdefault(call, set()).add(result)
        if not has_failed(block):
            self.failing.discard(call)
            self.errors.pop(name, None)
            return
        self.failing.add(call)
        yield FlagKind.TOOL_ERROR, name
        if name not in counted:
            counted.add(name)
            errors = self.errors.setdefault(name, [])
            errors.append((result, given))
            inputs = [each for error, each in errors if error == result]
            if len(inputs) == REPEATS and len(set(inputs)) > 1:  # It rewords the call, and gets nowhere.
                yield FlagKind.LOOP, name
