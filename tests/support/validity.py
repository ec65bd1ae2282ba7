"""The Messages API's rules for a request, written apart from the code that mends one."""

import inspect
import json
import re
from hashlib import sha256
from itertools import groupby, pairwise

from anthropic.resources import Messages
from anthropic.types import ToolParam

ARGUMENTS = set(inspect.signature(Messages.create).parameters)
THINKING = ("thinking", "redacted_thinking")
NEWEST = re.compile(r"(fable|mythos)-5-[1-9]|(opus|sonnet|haiku)-5-[5-9]")
TOOL_FIELDS = set(ToolParam.__annotations__)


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
        *_forms(messages),
        *_tools(request.get("tools", [])),
        *_betas(messages, request),
        *_room_to_think(request),
    ]


class Signer:
    """Signs a reply's thinking and compaction as the API does, and checks the blocks that come back."""

    def __init__(self):
        self._issued = {}  # By signature: the block, and a digest of what came before it.
        self._open_turn = []  # The thinking of the last reply, while its tool calls are unanswered.

    def sign(self, request, reply):
        messages = [*request["messages"], {"role": "assistant", "content": []}]
        signed = messages[-1]["content"]
        for block in reply:
            if block["type"] in THINKING or "signature" in block:
                field = "data" if block["type"] == "redacted_thinking" else "signature"
                block = block | {field: f"signed-{len(self._issued)}"}
                self._issued[block[field]] = block, _digest(request, messages)
            signed.append(block)
        calls_a_tool = any(block["type"] == "tool_use" for block in signed)
        self._open_turn = [block for block in signed if block["type"] in THINKING and calls_a_tool]
        return signed

    def faults(self, request):
        binding = request.get("extra_body", {}).get("thinking", {}).get("block_binding", {})
        may_drop = binding.get("prefix_mismatch_behavior") == "drop_block"
        found = [*faults(request), *([] if may_drop else self.stale(request))]
        sent = [block for said in request["messages"] for block in blocks(said["content"])]
        if any(block not in sent for block in self._open_turn):
            found.append("the thinking of the tool turn in progress is missing or changed")
        if any(self._issued.get(_signature(block), [block])[0] != block for block in sent):
            found.append("a signed block is changed")
        return found

    def stale(self, request):
        """The thinking blocks whose prefix is not the one that they were written after."""
        if not NEWEST.search(request["model"]):
            return []
        found, before = [], []
        for said in request["messages"]:
            before.append({"role": said["role"], "content": []})
            for block in blocks(said["content"]):
                _, prefix = self._issued.get(_signature(block), (None, None))
                if block["type"] in THINKING and prefix != _digest(request, before):
                    found.append(f"the prefix of {_signature(block)} has changed")
                before[-1]["content"].append(block)
        return found


def _signature(block):
    return block.get("signature") or block.get("data")


def _digest(request, messages):
    """Cache markers are no part of a prefix, and neither is what a signed compaction block stands for."""
    said = [(each["role"], block) for each in messages for block in blocks(each["content"])]
    compactions = [
        at for at, (_, block) in enumerate(said) if block["type"] == "compaction" and _signature(block)
    ]
    head = [("head", part) for part in [*request.get("tools", []), *blocks(request.get("system", []))]]
    parts = [
        (role, {name: value for name, value in part.items() if name != "cache_control"})
        for role, part in [*head, *said[max(compactions, default=0) :]]
    ]
    return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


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


def _forms(messages):
    for role, content in messages:
        for block in every_block([(role, content)]):
            if block["type"] in THINKING and not (role == "assistant" and _signature(block)):
                yield "thinking that Claude did not sign"
            if block["type"] == "text" and block.get("citations") and role != "assistant":
                yield "citations outside the assistant's text"
    documents = sum(block["type"] == "document" for block in every_block(messages))
    for block in every_block(messages):
        cited = block.get("citations") or [] if block["type"] == "text" else []
        if any(citation.get("document_index", -1) >= documents for citation in cited):
            yield "a citation of a document that is not there"


def _tools(tools):
    for tool in tools:
        if tool.get("type") in (None, "custom"):
            if tool.keys() - TOOL_FIELDS or tool.get("input_schema", {}).get("type") != "object":
                yield f"a tool in another form: {tool}"
        elif not (tool["type"][-8:].isdigit() or tool["type"] == "mcp_toolset"):
            yield f"another provider's tool: {tool}"
    names = [tool["name"] for tool in tools if "name" in tool]
    if len(names) != len(set(names)):
        yield f"repeated tools in {names}"


def _betas(messages, request):
    betas = request.get("extra_headers", {}).get("anthropic-beta", "").split(",")
    for block in every_block(messages):
        needed = "compact-2026-09-04" if block.get("signature") else "compact-2026-01-12"
        if block["type"] == "compaction" and needed not in betas:
            yield f"a compaction block without {needed}"
    thinking = request.get("extra_body", {}).get("thinking", {})
    if "block_binding" in thinking and "thinking-binding-controls-2026-08-01" not in betas:
        yield "block_binding without its beta"


def _room_to_think(request):
    if NEWEST.search(request.get("model", "")):
        if request.get("thinking", {}).get("type") == "disabled":
            yield "thinking cannot be turned off"
        if request["max_tokens"] <= 1024:
            yield "thinking may leave no room for an answer"
