"""Following a transcript's tool calls, for those that fail or go round in a loop."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from conversations.analysis.flags.repeats import REPEATS
from conversations.analysis.flags.tools import has_failed
from conversations.context.blocks import Block, as_json, block_text, is_call, is_result
from conversations.models.flags import FlagKind

REPEATS_WITH_NEWS = 6  # Of a tool call whose results differ, as when a job is polled.


@dataclass
class ToolCalls:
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
