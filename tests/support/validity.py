"""The Messages API's rules for a request, written apart from the code that mends one."""

import inspect
import re
from itertools import groupby, pairwise

from anthropic.resources import Messages

ARGUMENTS = set(inspect.signature(Messages.create).parameters)
THINKING = ("thinking", "redacted_thinking")


def faults(request):
    """Each reason that the API, or a gateway before it, would have to refuse the request."""
    messages = [(said["role"], blocks(said["content"])) for said in request["messages"]]
    if not messages:
        return ["no messages"]
    return [
        *(f"unknown argument {name}" for name in request.keys() - ARGUMENTS),
        *_emptiness(messages, request),
        *_order(messages),
        *_pairs(messages),
        *_markers(messages, request),
    ]


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def every_block(messages):
    for _, content in messages:
        for block in content:
            yield block
            if block["type"] == "tool_result" and isinstance(block.get("content"), list):
                yield from block["content"]


def _emptiness(messages, request):
    if not all(content for _, content in messages):
        yield "an empty message"
    for block in [*blocks(request.get("system", [])), *every_block(messages)]:
        if block["type"] == "text" and not block["text"].strip():
            yield "a blank text block"


def _order(messages):
    signed = [
        (at, index)
        for at, (_, content) in enumerate(messages)
        for index, block in enumerate(content)
        if block["type"] == "compaction" and block.get("signature")
    ]
    if signed not in ([], [(0, 0)]):
        yield "a signed compaction block is not first"
    if messages[0][0] != "user" and not signed:
        yield "it does not start with the user"
    if messages[-1][0] == "assistant":
        yield "it ends with the assistant"


def _pairs(messages):
    ids = [block["id"] for block in every_block(messages) if block["type"].endswith("tool_use")]
    if len(ids) != len(set(ids)) or not all(re.fullmatch(r"[A-Za-z0-9_-]+", each) for each in ids):
        yield f"repeated or malformed ids in {ids}"
    for (role, before), (next_role, after) in pairwise([("", []), *messages, ("", [])]):
        calls = sorted(block["id"] for block in before if block["type"] == "tool_use")
        results = [block["tool_use_id"] for block in after if block["type"] == "tool_result"]
        if calls != sorted(results) or (calls and (role, next_role) != ("assistant", "user")):
            yield f"calls {calls} are followed by results {results}"
        if any(block["type"] != "tool_result" for block in after[: len(results)]):
            yield "something comes before a tool result"
    yield from _server_pairs(messages)


def _server_pairs(messages):
    """A server tool may answer in a later reply, so only the last reply may hold a call that is open."""
    runs = [list(run) for is_reply, run in groupby(messages, lambda said: said[0] == "assistant") if is_reply]
    waiting = {}
    for number, run in enumerate(runs, 1):
        for block in every_block(run):
            if block["type"].endswith("_tool_use"):
                waiting[block["id"]] = number
            elif block["type"].endswith("_tool_result") and not waiting.pop(block["tool_use_id"], None):
                yield "a server tool's result lacks its call"
    if any(number < len(runs) for number in waiting.values()):
        yield "a server tool's call lacks its result"


def _markers(messages, request):
    parts = [*request.get("tools", []), *blocks(request.get("system", [])), *every_block(messages)]
    marked = [part for part in parts if part.get("cache_control")]
    lifetimes = [part["cache_control"].get("ttl", "5m") for part in marked]
    if len(marked) > 4 or lifetimes != sorted(lifetimes):
        yield f"cache markers {lifetimes}"
    if any(part.get("type") in THINKING for part in marked):
        yield "a cache marker on thinking"
