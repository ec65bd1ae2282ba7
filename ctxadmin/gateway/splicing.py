"""Puts a context's messages and record into a bot's request, whose other fields stay as they are."""

from collections.abc import Sequence

from conversations.context.blocks import THINKING, Block, blocks_of, kind_of, text_block, text_of
from conversations.context.message_form import MARKER
from conversations.context.tokens import binds_thinking
from ctxadmin.gateway import marking
from ctxadmin.gateway.calls import Json

MOST_MARKERS = 4


def splice(own: Json, built: Json, lead: Sequence[Json] = (), closing: Sequence[Json] = ()) -> Json:
    """`built` was made with the bot's prompt and tools. `lead` and `closing` go around its messages."""
    messages = [*lead, *built["messages"], *closing]
    prompt_marker, record = _beyond_prompt(text_of(own.get("system") or ""), built.get("system") or [])
    system: list[Block] = blocks_of(own.get("system") or [])
    head_markers = [*marking.markers_in(own.get("tools")), *marking.markers_in(system)]
    if not any(marking.markers_in(system[-1:])) and prompt_marker:
        system = marking.marked(system, prompt_marker) or system
    if record:
        system = [block for block in system if text_of([block]).strip()] + record

    needed = {name: value for name, value in built.get("extra_body", {}).items() if name != "thinking"}
    request = own | {name: needed[name] for name in needed.keys() - own.keys()} | {"messages": messages}
    if system != blocks_of(own.get("system") or []):
        request["system"] = system
    return _fit_markers(request, own, head_markers)


def with_record(own: Json, record: str) -> Json:
    """The bot's request, with a record of older messages after its prompt."""
    prompt = [block for block in blocks_of(own.get("system") or []) if text_of([block]).strip()]
    return own | {"system": [*prompt, text_block(record)]}


def holds_bound_thinking(request: Json) -> bool:
    """Whether it holds thinking that the API refuses once anything before it has changed."""
    match request:
        case {"model": str(model), "messages": list(messages)} if binds_thinking(model):
            contents = (each.get("content") for each in messages if isinstance(each, dict))
            blocks = (block for content in contents if isinstance(content, list) for block in content)
            return any(isinstance(block, dict) and kind_of(block) in THINKING for block in blocks)
    return False


def dropping_stale_thinking(request: Json) -> Json:
    """It needs the beta `THINKING_BINDING`. Thinking that still fits its prefix is kept."""
    thinking = given if isinstance(given := request.get("thinking"), dict) else {"type": "adaptive"}
    return request | {"thinking": {"block_binding": {"prefix_mismatch_behavior": "drop_block"}} | thinking}


def _beyond_prompt(prompt: str, system: str | list[Block]) -> tuple[Json | None, list[Block]]:
    """The marker that a built `system` has on the bot's prompt, and the blocks that it has after it."""
    blocks = blocks_of(system)
    if not prompt.strip():
        return None, blocks
    first, *rest = blocks
    if joined := first["text"].removeprefix(prompt).strip():
        return None, [first | text_block(joined), *rest]
    return first.get(MARKER), rest


def _fit_markers(request: Json, own: Json, head_markers: list[Json]) -> Json:
    """The bot's markers stay. Ours give way, the earliest first, and never outlast one that precedes them."""
    everywhere = own.get(MARKER)  # It stands for a marker on the last block.
    room = MOST_MARKERS - len(head_markers) - bool(everywhere)
    is_short = bool(head_markers) and head_markers[-1].get("ttl") != "1h"
    lifetime = everywhere or (marking.FIVE_MINUTES if is_short else None)
    theirs = {id(block) for block in blocks_of(own.get("system") or [])}

    def fitted(blocks: list[Block]) -> list[Block]:
        nonlocal room
        kept = []
        for block in reversed(blocks):
            if block.get(MARKER) and id(block) not in theirs:
                room -= 1
                bare = {name: value for name, value in block.items() if name != MARKER}
                block = bare | {MARKER: lifetime or block[MARKER]} if room >= 0 else bare
            kept.append(block)
        return kept[::-1]

    messages = [
        each | {"content": fitted(each["content"])} if isinstance(each["content"], list) else each
        for each in reversed(request["messages"])
    ]
    system = {"system": fitted(request["system"])} if isinstance(request.get("system"), list) else {}
    return request | system | {"messages": messages[::-1]}
