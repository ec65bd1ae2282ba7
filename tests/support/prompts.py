"""A Messages API request as the prompt cache sees it, worked out block by block from its JSON."""

import hashlib
import json

from conversations.context import count_content, count_tools
from conversations.context.blocks import blocks_of
from conversations.context.tokens import MESSAGE_TOKENS
from conversations.lab.cache import LOOKBACK_BLOCKS, Marker


def read(request, factor=1.0):
    """Its estimated tokens, and its cache markers."""
    blocks = list(_blocks(request))
    digest, tokens, prefixes, markers = hashlib.sha256(), 0, [], []
    for index, (role, block, size) in enumerate(blocks):
        bare = {key: value for key, value in block.items() if key != "cache_control"}
        digest.update(json.dumps([role, bare]).encode())
        prefixes.append(digest.hexdigest())
        tokens += size
        is_automatic = request.get("cache_control") and index == len(blocks) - 1
        if block.get("cache_control") or is_automatic:
            markers.append(Marker(round(tokens * factor), prefixes[::-1][:LOOKBACK_BLOCKS]))
    return round(tokens * factor), markers


def _blocks(request):
    tools = request.get("tools") or []
    for index, tool in enumerate(tools):
        yield "tool", tool, count_tools(tools[: index + 1]) - count_tools(tools[:index])
    for block in blocks_of(request.get("system") or []):
        yield "system", block, count_content([block])
    for message in request["messages"]:
        for index, block in enumerate(blocks_of(message["content"])):
            yield message["role"], block, count_content([block]) + (0 if index else MESSAGE_TOKENS)
