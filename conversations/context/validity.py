"""Repairs any run of messages so that the Messages API accepts it. Valid messages pass unchanged."""

import re
from collections.abc import Iterable, Iterator
from itertools import count, groupby
from typing import Any, NamedTuple

from conversations.context.blocks import (
    THINKING,
    Block,
    Content,
    block_text,
    blocks_of,
    is_call,
    is_result,
    is_signed_compaction,
    kind_of,
    text_block,
)

# What a repair may add, with an upper bound on the tokens of each.
OPENER, OPENER_TOKENS = "(No earlier messages are shown.)", 11
EMPTY, EMPTY_TOKENS = "(empty)", 3
NO_RESULT, NO_RESULT_TOKENS = "No result was recorded.", 34

_NUMBERED = frozenset({"document_index", "search_result_index"})
_NOT_IN_AN_ID = re.compile(r"[^\w-]", re.ASCII)


class RequestMessage(NamedTuple):
    role: str
    content: Content


def repaired(messages: Iterable[RequestMessage]) -> list[RequestMessage]:
    """Stored cache markers are taken out too, since they were placed for another request."""
    cleaned = list(filter(None, map(_cleaned, messages)))
    paired = list(_Pairing().repair(cleaned))
    if not paired or not (
        paired[0].role == "user" or any(map(is_signed_compaction, blocks_of(paired[0].content)))
    ):
        paired.insert(0, RequestMessage("user", OPENER))
    return paired


def unmarked(block: Block) -> Block:
    return {key: value for key, value in block.items() if key != "cache_control"}


def _cleaned(message: RequestMessage) -> RequestMessage | None:
    role, content = message
    if isinstance(content, str):
        kept: Content = content if content.strip() else ""
    else:
        kept = _from_compaction(_clean_blocks(content, role))
    if kept:
        return RequestMessage(role, kept)
    return RequestMessage(role, EMPTY) if role == "user" else None


def _clean_blocks(blocks: list[Any], role: str) -> list[Block]:
    cleaned = (_clean_block(unmarked(block), role) for block in blocks if isinstance(block, dict))
    return list(filter(None, cleaned))


def _clean_block(block: Block, role: str) -> Block | None:
    kind = kind_of(block)
    if kind in THINKING:  # Other providers' reasoning, and what tracers report, has no signature.
        return block if role == "assistant" and (block.get("signature") or block.get("data")) else None
    if kind == "audio":  # OpenAI's spoken reply, of which Claude can take the transcript.
        return _clean_block(text_block(block_text(block)), role)
    if kind == "text":
        if not (role == "assistant" and block.get("citations")):
            block.pop("citations", None)
        return block if block_text(block).strip() else None
    if kind == "tool_result" and isinstance(block.get("content"), list):
        block["content"] = _clean_blocks(block["content"], "user")
    return None if kind == "compaction" and block.get("content") == "" else block


def _from_compaction(blocks: list[Block]) -> list[Block]:
    """A signed compaction block comes first, even within its message."""
    signed = list(filter(is_signed_compaction, blocks))
    return signed[-1:] + [block for block in blocks if not is_signed_compaction(block)]


def without_document_citations(content: Content) -> Content:
    """They number a request's documents, so they point at the wrong one, or at none, once any is left out."""

    def uncited(block: Block) -> Block:
        citations = block.get("citations")
        if kind_of(block) != "text" or not isinstance(citations, list):
            return block
        kept = [each for each in citations if isinstance(each, dict) and _NUMBERED.isdisjoint(each)]
        return block | {"citations": kept}

    return content if isinstance(content, str) else list(map(uncited, content))


class _Pairing:
    """Pairs tool calls with their results by position, since agents reuse ids, and makes the ids unique."""

    def __init__(self) -> None:
        self._ids: set[str] = set()
        self._waiting: list[tuple[str, Block]] = []  # Each unanswered call, after the id that it came with.

    def repair(self, messages: list[RequestMessage]) -> Iterator[RequestMessage]:
        runs = [list(run) for _, run in groupby(messages, lambda message: message.role == "assistant")]
        paired = [self._replies(run) if run[0].role == "assistant" else self._answers(run) for run in runs]
        # A server tool that has not answered by the last reply never will, and its call alone is refused.
        abandoned = {id(call) for _, call in self._waiting}
        for number, run in enumerate(paired):
            for role, content in run:
                if abandoned and number < len(paired) - 2 and isinstance(content, list):
                    content = [block for block in content if id(block) not in abandoned]
                if content:
                    yield RequestMessage(role, content)

    def _replies(self, run: list[RequestMessage]) -> list[RequestMessage]:
        if any(kind_of(block) == "tool_use" for message in run[:-1] for block in blocks_of(message.content)):
            run = [
                RequestMessage(
                    "assistant", [block for message in run for block in blocks_of(message.content)]
                )
            ]
        return [
            message
            if isinstance(message.content, str)
            else RequestMessage(message.role, self._calls(message.content))
            for message in run
        ]

    def _calls(self, blocks: list[Block]) -> list[Block]:
        repaired = []
        for block in blocks:
            if is_call(block):
                repaired.append({**block, "id": self._unique(block.get("id"))})
                self._waiting.append((str(block.get("id")), repaired[-1]))
            elif is_result(block):
                answer = self._answer(block, by_server=True) if kind_of(block) != "tool_result" else None
                repaired += [answer] if answer else _as_text(block)
            else:
                repaired.append(block)
        return repaired

    def _answers(self, run: list[RequestMessage]) -> list[RequestMessage]:
        """Results go first in the very next message, wherever in the run they were."""
        results: list[Block] = []
        rest = [RequestMessage(role, self._without_results(content, results)) for role, content in run]
        for given_id, call in self._waiting.copy():
            if kind_of(call) == "tool_use":
                missing = {
                    "type": "tool_result",
                    "tool_use_id": given_id,
                    "content": NO_RESULT,
                    "is_error": True,
                }
                results.append(self._answer(missing, by_server=False) or missing)
        if not results:
            return rest
        if run[0].role == "user" and any(map(is_result, blocks_of(run[0].content))):
            return [RequestMessage("user", results + blocks_of(rest[0].content)), *rest[1:]]
        return [RequestMessage("user", results), *rest]

    def _without_results(self, content: Content, results: list[Block]) -> Content:
        if isinstance(content, str):
            return content
        kept = []
        for block in content:
            if kind_of(block) == "tool_result" and (answer := self._answer(block, by_server=False)):
                results.append(answer)
            else:
                kept += _as_text(block) if is_result(block) or is_call(block) else [block]
        return kept

    def _answer(self, result: Block, *, by_server: bool) -> Block | None:
        for index, (given_id, call) in enumerate(self._waiting):
            if given_id == str(result.get("tool_use_id")) and by_server == (kind_of(call) != "tool_use"):
                del self._waiting[index]
                return {**result, "tool_use_id": call["id"]}
        return None

    def _unique(self, given: object) -> str:
        unique = wanted = _NOT_IN_AN_ID.sub("_", str(given or "call"))
        numbers = count(2)
        while unique in self._ids:
            unique = f"{wanted}_{next(numbers)}"
        self._ids.add(unique)
        return unique


def _as_text(block: Block) -> list[Block]:
    """A call or a result that has no partner is still worth reading."""
    return [text_block(f"[{kind_of(block).replace('_', ' ')}] {block_text(block)}")]
