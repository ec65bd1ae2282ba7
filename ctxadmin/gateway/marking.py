"""Adds cache markers to a bot's request. A request may be of any shape, and is never changed in place."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from conversations.context.blocks import THINKING, Block, text_block
from conversations.context.message_form import MARKER
from ctxadmin.gateway.calls import Json

FIVE_MINUTES = {"type": "ephemeral"}
LOOKBACK_BLOCKS = 20  # How far back from a marker the API looks for an entry.

_UNMARKABLE = (*THINKING, "compaction")


class Reusable(NamedTuple):
    """Which parts of a request the next one is likely to begin with."""

    tools: bool = True
    system: bool = True
    messages: bool = True


def has_markers(request: Json) -> bool:
    contents = (each.get("content") for each in as_list(request.get("messages")) if isinstance(each, dict))
    parts = [request.get("tools"), request.get("system"), *contents]
    return bool(request.get(MARKER)) or any(any(markers_in(part)) for part in parts)


def markers_in(blocks: Any) -> Iterator[Any]:
    for block in as_list(blocks):
        if isinstance(block, dict):
            yield from markers_in(block.get("content"))
            if block.get(MARKER):
                yield block[MARKER]


def with_markers(request: Json, reusable: Reusable) -> Json | None:
    """One marker ends the prompt, for all sessions to share, and one the messages. None if none is added."""
    changes: Json = {}
    if reusable.system and (system := marked(request.get("system"))):
        changes["system"] = system
    elif reusable.tools and (tools := _marked_tools(as_list(request.get("tools")))):
        changes["tools"] = tools
    if reusable.messages and (messages := _marked_messages(as_list(request.get("messages")))):
        changes["messages"] = messages
    return request | changes if changes else None


def marked(content: Any, marker: Json = FIVE_MINUTES) -> list[Block] | None:
    """The blocks, with a marker on the last that can take one. None if none can."""
    blocks = [text_block(content)] if isinstance(content, str) else as_list(content)
    for at in reversed(range(len(blocks))):
        if _takes_marker(block := blocks[at]):
            return [*blocks[:at], block | {MARKER: marker}, *blocks[at + 1 :]]
    return None


def _takes_marker(block: Any) -> bool:
    if not isinstance(block, dict) or block.get("type") in _UNMARKABLE:
        return False
    return block.get("type") != "text" or bool(str(block.get("text") or "").strip())


def _marked_tools(tools: list[Any]) -> list[Block] | None:
    """A deferred tool is no part of the prefix, and the API refuses a marker on one."""
    loaded = [at for at, tool in enumerate(tools) if isinstance(tool, dict) and not tool.get("defer_loading")]
    if not loaded:
        return None
    return [tool | {MARKER: FIVE_MINUTES} if at == loaded[-1] else tool for at, tool in enumerate(tools)]


def _marked_messages(messages: list[Any]) -> list[Any] | None:
    """After a turn of many blocks, the last request's end is marked too, or the API would not find it."""
    if not all(isinstance(message, dict) for message in messages):
        return None
    users = [at for at, message in enumerate(messages) if message.get("role") == "user"]
    replies = [at for at, message in enumerate(messages) if message.get("role") == "assistant"]
    if not users:
        return None
    last_reply = max((at for at in replies if at < users[-1]), default=0)
    places = [users[-1]]
    if previous := [at for at in users if at < last_reply][-1:]:
        since = messages[previous[0] + 1 : users[-1] + 1]
        if sum(len(as_list(message.get("content"))) or 1 for message in since) >= LOOKBACK_BLOCKS:
            places += previous
    contents = {at: blocks for at in places if (blocks := marked(messages[at].get("content")))}
    changed = [
        each | {"content": contents[at]} if at in contents else each for at, each in enumerate(messages)
    ]
    return changed if contents else None


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
