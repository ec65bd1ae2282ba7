"""A request as the cache sees it: a row of tools, system blocks and messages, each with a key and a size.

Keys are Python's own hashes, which differ from one process to the next. Only digests are stored.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from hashlib import blake2b
from itertools import chain
from typing import Any, NamedTuple
from zlib import crc32

from pydantic_core import to_json

from conversations.analysis import prompt_lines
from conversations.context import Block, Content, count_content, count_text, count_tools, starts_turn, text_of
from conversations.context.blocks import THINKING, block_text, blocks_of, is_call, is_result, kind_of
from conversations.context.message_form import MARKER, bare
from conversations.context.tokens import MESSAGE_TOKENS, TOOL_PROMPT_TOKENS, count_block
from conversations.context.validity import unmarked

FIVE_MINUTES, HOUR = timedelta(minutes=5), timedelta(hours=1)
# A change to one of these voids the cached messages.
SETTINGS = ("tool_choice", "thinking", "output_config", "speed", "reasoning_effort", "reasoning")
LONG_MESSAGE = 1000  # Characters. A shorter one that changes counts as new altogether.
PASSAGE = 200  # Characters.
SECTION = 1500  # Characters.
PHRASE = 16  # Words, on average.
CUT_BY = 20  # The characters before a cut that decide it.

_WORD = re.compile(r"[^ ,]*[ ,]?")


class Part(StrEnum):
    TOOLS = "tools"
    SYSTEM = "system"
    HISTORY = "history"
    TOOL_RESULTS = "tool_results"
    ATTACHMENTS = "attachments"
    THINKING = "thinking"
    UNSEEN = "unseen"
    REPLY = "reply"
    REPLY_THINKING = "reply_thinking"
    SEARCHES = "searches"


class Level(StrEnum):
    TOOLS = "tools"
    SYSTEM = "system"
    MESSAGES = "messages"


class Unit(NamedTuple):
    """A tool, a block of the system prompt, or a message."""

    level: Level
    key: int
    tokens: int  # Before the model's factor.
    parts: Sequence[tuple[Part, int]]
    passages: Sequence[tuple[int, int]] = ()  # The key and length of each, to tell how much of it changed.
    marker: timedelta | None = None  # The lifetime of a marker that is written into it.
    lines: Sequence[int] = ()  # The digests of a tool's or a system block's lines.
    name: str = ""  # A tool's.
    blocks: int = 1
    calls: Sequence[str] = ()  # The names of the tools that a message calls.
    calls_server: bool = False  # The API ran a tool itself, and went over the prompt again after it.
    has_image: bool = False
    starts_turn: bool = False


class Field(NamedTuple):
    """A request's tools, or its system prompt."""

    units: Sequence[Unit]
    lines: frozenset[int]
    wording: int  # A digest of `lines`.
    exact: Sequence[int]  # A digest of all the tools, or of each system block.


@dataclass(eq=False)
class Outline:
    tools: Field
    system: Field
    messages: Sequence[Unit]
    settings: dict[str, Any]
    markers: dict[int, timedelta]  # By the index of the unit.

    def __post_init__(self) -> None:
        self.units = [*self.tools.units, *self.system.units, *self.messages]
        self.head = len(self.units) - len(self.messages)
        self.tokens = sum(unit.tokens for unit in self.units)

    @property
    def wording(self) -> int:
        return digest_of([self.tools.wording, self.system.wording])

    def setup(self, model: str) -> int:
        """It leaves out what follows the system prompt's last marker, which may be a customer's own."""
        start = len(self.tools.units)
        end = max((at + 1 for at in self.markers if start <= at < self.head), default=self.head)
        return digest_of([model, self.tools.exact, self.system.exact[: end - start], self.settings])


class _Section(NamedTuple):
    """A line of a system prompt, or a run of lines."""

    tokens: int
    passages: Sequence[tuple[int, int]]
    lines: Sequence[int]

    @classmethod
    def of(cls, parts: Sequence["_Section"]) -> "_Section":
        return cls(
            sum(each.tokens for each in parts),
            list(chain.from_iterable(each.passages for each in parts)),
            list(chain.from_iterable(each.lines for each in parts)),
        )


class FieldReader:
    """Reads tools and system prompts. Calls repeat most of each other's lines, which are measured once."""

    def __init__(self) -> None:
        self._lines: dict[str, _Section] = {}
        self._sections: dict[str, _Section] = {}
        self._tools: dict[bytes, Unit] = {}
        self._wordings: dict[frozenset[int], tuple[frozenset[int], int]] = {}

    def tools(self, tools: Sequence[Block] | None) -> Field:
        """A tool that is loaded only on demand is part of the version, and not of the cached prefix."""
        loaded = [tool for tool in tools or [] if not tool.get("defer_loading")]
        deferred = [
            line for tool in tools or [] if tool.get("defer_loading") for line in self._tool(tool).lines
        ]
        units = [self._tool(tool)._replace(marker=lifetime_of(tool.get(MARKER))) for tool in loaded]
        if tools:  # The hidden prompt that explains tools to the model.
            size = TOOL_PROMPT_TOKENS
            units.insert(0, Unit(Level.TOOLS, 0, size, [(Part.TOOLS, size)]))
        return self._field(units, deferred, [list(map(unmarked, loaded))])

    def system(self, system: Content | None) -> Field:
        blocks = blocks_of(system) if system else []
        texts = list(map(block_text, blocks))
        opening = chain.from_iterable(map(prompt_lines.split, _sections(texts[0]))) if texts else []
        order = prompt_lines.order_digests(opening)
        return self._field(list(map(self._system_block, blocks, texts)), order, texts)

    def _field(self, units: Sequence[Unit], more_lines: Iterable[int], exact: Iterable[object]) -> Field:
        lines = frozenset(more_lines).union(*(unit.lines for unit in units))
        if lines not in self._wordings:
            self._wordings[lines] = lines, digest_of(sorted(lines))
        return Field(units, *self._wordings[lines], list(map(digest_of, exact)))

    def _system_block(self, block: Block, text: str) -> Unit:
        tokens, passages, lines = _Section.of(list(map(self._section, _sections(text))))
        marker = lifetime_of(block.get(MARKER))
        return Unit(Level.SYSTEM, hash(text), tokens, [(Part.SYSTEM, tokens)], passages, marker, lines)

    def _section(self, text: str) -> _Section:
        if text not in self._sections:
            self._sections[text] = _Section.of(list(map(self._line, prompt_lines.split(text))))
        return self._sections[text]

    def _line(self, line: str) -> _Section:
        if line not in self._lines:
            self._lines[line] = _Section(
                count_text(line), list(_passages(_phrases(line))), [prompt_lines.digest(line)]
            )
        return self._lines[line]

    def _tool(self, tool: Block) -> Unit:
        sent = to_json(unmarked(tool))
        if sent not in self._tools:
            name, lines = prompt_lines.tool_name(tool), prompt_lines.split(prompt_lines.tool_text(tool))
            tokens = count_tools([unmarked(tool)]) - TOOL_PROMPT_TOKENS
            digests = [prompt_lines.digest(line, name) for line in lines]
            self._tools[sent] = Unit(
                Level.TOOLS,
                hash(sent),
                tokens,
                [(Part.TOOLS, tokens)],
                list(_passages(lines)),
                None,
                digests,
                name,
            )
        return self._tools[sent]


def message_unit(role: str, content: Content, tokens: int | None = None) -> Unit:
    tokens = (count_content(content) if tokens is None else tokens) + MESSAGE_TOKENS
    blocks, plain, text = blocks_of(content), bare(content), text_of(content)
    nested = [each for block in blocks if is_result(block) for each in _nested_blocks(block)]
    markers = (lifetime_of(block.get(MARKER)) for block in reversed(blocks))
    return Unit(
        Level.MESSAGES,
        hash((role, plain if isinstance(plain, str) else to_json([sorted(each.items()) for each in plain]))),
        tokens,
        _message_parts(blocks, tokens),
        list(_passages(text.splitlines())) if len(text) > LONG_MESSAGE else (),
        next(filter(None, markers), None),
        blocks=len(blocks),
        calls=[str(block.get("name")) for block in blocks if is_call(block)],
        calls_server=any(is_call(block) and kind_of(block) != "tool_use" for block in blocks),
        has_image=any(kind_of(block) == "image" for block in [*blocks, *nested]),
        starts_turn=starts_turn(role, content),
    )


def lifetime_of(marker: object) -> timedelta | None:
    if not isinstance(marker, dict):
        return None
    return HOUR if marker.get("ttl") == "1h" else FIVE_MINUTES


def digest_of(value: object) -> int:
    """It is stored, so it must never change."""
    return int.from_bytes(blake2b(json.dumps(value).encode(), digest_size=8).digest(), signed=True)


def apportion(whole: int, weights: Sequence[float]) -> list[int]:
    """Whole numbers in the proportion of the weights, which add up to `whole` unless all weights are 0."""
    total, running, given, shares = sum(weights) or 1, 0.0, 0, []
    for weight in weights:
        running += weight
        shares.append(round(whole * (running / total)) - given)
        given += shares[-1]
    return shares


def _sections(text: str) -> Iterator[str]:
    """Runs of whole lines, most of which stay the same when one line changes."""
    start = 0
    while (stop := text.find("\n", start + SECTION)) >= 0:
        yield text[start:stop]
        start = stop
    yield text[start:]


def _phrases(line: str) -> Iterator[str]:
    """A long line is cut where its own words say, so that a change anywhere in it moves no other cut."""
    start = stop = 0
    if len(line) > 2 * PASSAGE:
        for word in _WORD.findall(line):
            stop += len(word)
            if crc32(line[max(0, stop - CUT_BY) : stop].encode()) % PHRASE == 0:
                yield line[start:stop]
                start = stop
    yield line[start:]


def _passages(lines: Iterable[str]) -> Iterator[tuple[int, int]]:
    """A long line is cut from its end, so that a change near its start moves no cut."""
    for line in lines:
        for stop in range(len(line), 0, -PASSAGE):
            passage = line[max(0, stop - PASSAGE) : stop]
            yield hash(passage), len(passage)


def _nested_blocks(result: Block) -> list[Block]:
    content = result.get("content")
    return [each for each in content if isinstance(each, dict)] if isinstance(content, list) else []


def _part_of(block: Block) -> Part:
    if kind_of(block) in THINKING:
        return Part.THINKING
    if kind_of(block) in ("image", "document", "search_result"):
        return Part.ATTACHMENTS
    return Part.TOOL_RESULTS if is_result(block) else Part.HISTORY


def _message_parts(blocks: Sequence[Block], tokens: int) -> list[tuple[Part, int]]:
    parts = list(map(_part_of, blocks))
    if len(set(parts)) < 2:
        return [(parts[0] if parts else Part.HISTORY, tokens)]
    sizes = Counter[Part]()
    for part, block in zip(parts, blocks, strict=True):
        sizes[part] += count_block(block) or 1
    return list(zip(sizes, apportion(tokens, list(sizes.values())), strict=True))
