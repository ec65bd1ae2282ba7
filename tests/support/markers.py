"""The cache markers of a request, read from its text. Slow and plain, to check the lab's shortcut against."""

import json
import math
from hashlib import sha256

from conversations.context import count_content, count_tools, default_factor
from conversations.context.blocks import blocks_of
from conversations.context.tokens import MESSAGE_TOKENS
from conversations.context.validity import unmarked
from conversations.lab.cache import LOOKBACK_BLOCKS, Marker


def measure(request):
    """The prompt's estimated tokens, and its markers."""
    factor, digest = default_factor(request["model"]), sha256()
    tokens, prefixes, markers = 0, [], []
    parts = list(_parts(request))
    for number, (role, block, size) in enumerate(parts, 1):
        digest.update(json.dumps([role, unmarked(block)]).encode())
        prefixes.insert(0, digest.hexdigest())
        tokens += size
        # A marker on the request itself stands for one on its last block.
        if block.get("cache_control") or (number == len(parts) and request.get("cache_control")):
            markers.append(Marker(math.ceil(tokens * factor), prefixes[:LOOKBACK_BLOCKS]))
    return math.ceil(tokens * factor), markers


def _parts(request):
    """Each block in the order that the API reads them, with its tokens."""
    tools = request.get("tools") or []
    for number, tool in enumerate(tools):
        yield "tool", tool, count_tools(tools[: number + 1]) - count_tools(tools[:number])
    for block in blocks_of(request.get("system") or []):
        yield "system", block, count_content([block])
    for message in request["messages"]:
        for number, block in enumerate(blocks_of(message["content"])):
            yield message["role"], block, count_content([block]) + (0 if number else MESSAGE_TOKENS)
