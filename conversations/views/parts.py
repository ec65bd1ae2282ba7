"""Turns content blocks, of whatever shape, into the parts that a chat shows."""

import json
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count, groupby
from typing import Any, ClassVar

from conversations.analysis.flags.tools import has_failed
from conversations.context.blocks import (
    THINKING,
    Block,
    Content,
    block_text,
    blocks_of,
    is_call,
    is_result,
    kind_of,
)
from conversations.models import Message
from conversations.views.attachments import Attachment, attached, web_address, without_data
from ctxkit import inputs
from ctxkit.errors import Refused


@dataclass
class Text:
    kind: ClassVar = "text"
    text: str
    sources: list[tuple[str, str]]  # Each cited title, and its address if it has one.


@dataclass
class CollapsedBlock:
    """Thinking, or a block of a type that has no template, collapsed under a label."""

    kind: ClassVar = "collapsed"
    label: str
    text: str


@dataclass
class Result:
    text: str
    is_error: bool
    attachments: list[Attachment]
    display: "DisplayMessage"


@dataclass
class Tool:
    """A call with its result. Either can be missing."""

    kind: ClassVar = "tool"
    name: str
    arguments: list[tuple[str, str]]
    result: Result | None = None

    @property
    def text(self) -> str:
        texts = [self.name, *chain(*self.arguments), self.result.text if self.result else ""]
        return "\n".join(texts)

    @property
    def preview(self) -> str:
        return ", ".join(f"{name}: {value[:80]}" for name, value in self.arguments)[:160]


Part = Text | CollapsedBlock | Tool | Attachment


@dataclass(eq=False)
class DisplayMessage:
    """A message, split into parts for display. Its tool results are shown under their calls instead."""

    role: str
    content: Content
    message: Message | None = None  # None in a request, whose messages are not stored as they are.
    parts: list[Part] = field(default_factory=list)
    shown_under: Tool | None = None

    @property
    def is_shown(self) -> bool:
        return bool(self.parts) or self.shown_under is None


def fill_parts(displays: Iterable[DisplayMessage]) -> list[DisplayMessage]:
    """Fill in the parts. Agents reuse call ids, so a result answers the latest reply's call with its id."""
    waiting: defaultdict[str, deque[Tool]] = defaultdict(deque)
    displays = list(displays)
    for display in displays:
        if display.role == "assistant":
            for block in filter(is_call, blocks_of(display.content)):
                waiting.pop(str(block.get("id")), None)
        display.parts = list(_parts(display, waiting))
    return displays


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


def _parts(display: DisplayMessage, waiting: defaultdict[str, deque[Tool]]) -> Iterator[Part]:
    numbers = count()
    for block in _with_text_joined(blocks_of(display.content)):
        files = [Attachment(found, display.message, next(numbers)) for found in attached(block)]
        if isinstance(block, Text):
            yield block
        elif is_call(block):
            call = _call(block)
            waiting[str(block.get("id"))].append(call)
            yield call
        elif is_result(block):
            result = _result(block, files, display)
            if calls := waiting[str(block.get("tool_use_id"))]:
                call = calls.popleft()
                call.result = result
                display.shown_under = display.shown_under or call
            else:
                yield Tool("Tool result", [], result)
        else:
            yield from files if files else [_collapsed(block)]


def _with_text_joined(blocks: list[Block]) -> Iterator[Block | Text]:
    """Join adjacent text blocks, since the API splits a reply at each citation, even in mid-sentence."""
    for is_text, run in groupby(blocks, lambda block: block.get("type") == "text"):
        if not is_text:
            yield from run
            continue
        pieces = list(run)
        sources = list(dict.fromkeys(source for piece in pieces for source in _sources(piece)))
        if text := ("" if sources else "\n\n").join(map(block_text, pieces)):
            yield Text(text, sources)


def _sources(block: Block) -> Iterator[tuple[str, str]]:
    citations = block.get("citations")
    for citation in citations if isinstance(citations, list) else []:
        if isinstance(citation, dict):
            address = web_address(citation.get("url"))
            yield (
                str(citation.get("title") or citation.get("document_title") or address or "Document"),
                address,
            )


def _call(block: Block) -> Tool:
    given = block.get("input", {})
    arguments = given if isinstance(given, dict) else {"input": given}
    return Tool(
        str(block.get("name") or "Tool"), [(name, as_text(value)) for name, value in arguments.items()]
    )


def _result(block: Block, attachments: list[Attachment], display: DisplayMessage) -> Result:
    content = block.get("content")
    text = _indented(block_text(block))
    if content and not text and not attachments:
        text = as_text(content)
    return Result(text, has_failed(block), attachments, display)


def _indented(text: str) -> str:
    """Indent text that is JSON, which most tools return on one line."""
    if not text.startswith(("{", "[")):
        return text
    try:
        return as_text(inputs.loads(text))
    except Refused:
        return text


def _collapsed(block: Block) -> CollapsedBlock:
    kind = kind_of(block)
    if kind in THINKING:
        return CollapsedBlock("Thinking", str(block.get("thinking") or "The API did not disclose it."))
    label = kind.replace("_", " ").capitalize()
    if title := block.get("title"):
        label = f"{label}: {title}"
    return CollapsedBlock(label, block_text(block) or as_text(without_data(block)))
