"""What a bot changes in a message from one call to the next without changing what it says.

That is where the cache markers stand, and whether text is a string or a lone text block. A message is stored
once, and each call keeps only these details.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from conversations.context.blocks import Content

MARKER = "cache_control"


def bare(content: Content) -> Content:
    """The content without cache markers, and a lone text block as its string."""
    if isinstance(content, str):
        return content
    blocks = [
        {name: value for name, value in block.items() if name != MARKER} if MARKER in block else block
        for block in content
    ]
    match blocks:
        case [{"type": "text", "text": str(text)} as only] if len(only) == 2:
            return text
    return blocks


def describe(contents: Sequence[Content]) -> dict[str, Any]:
    """What `bare` removes from a request's messages. `blocks` is a hexadecimal mask of the lists."""
    lists = "".join("0" if isinstance(content, str) else "1" for content in contents)
    markers = [
        [index, at, block[MARKER]]
        for index, content in enumerate(contents)
        if not isinstance(content, str)
        for at, block in enumerate(content)
        if MARKER in block
    ]
    return {"blocks": _mask(lists), "markers": markers}


def restore(contents: Sequence[Content], described: dict[str, Any]) -> list[Content]:
    """The contents as the request that `describe` was given had them."""
    lists = f"{int(described.get('blocks') or '0', 16):b}"[::-1].ljust(len(contents), "0")
    restored = [
        [{"type": "text", "text": content}] if isinstance(content, str) and was_list == "1" else content
        for content, was_list in zip(map(bare, contents), lists, strict=False)
    ]
    for index, at, marker in described.get("markers", []):
        blocks = restored[index] if index < len(restored) else ""
        if isinstance(blocks, list) and at < len(blocks):  # An edit may have left fewer blocks.
            blocks[at] = {**blocks[at], MARKER: marker}
    return restored


def without(described: dict[str, Any], gone: Sequence[int]) -> dict[str, Any]:
    """The description of the same request without the messages at these indexes, which are in order."""
    lists, dropped = f"{int(described.get('blocks') or '0', 16):b}"[::-1], set(gone)
    markers = [
        [index - bisect_left(gone, index), at, marker]
        for index, at, marker in described.get("markers", [])
        if index not in dropped
    ]
    return {
        "blocks": _mask("".join(bit for at, bit in enumerate(lists) if at not in dropped)),
        "markers": markers,
    }


def _mask(bits: str) -> str:
    return f"{int(bits[::-1], 2):x}" if "1" in bits else ""
