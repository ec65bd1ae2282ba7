"""Knowing a message when it comes again, whatever a bot or a tracer did to its form."""

import json
from hashlib import blake2b
from typing import Any

from conversations.context import Block, Content
from conversations.context.blocks import block_text, kind_of


def of_message(role: str, content: Content) -> int:
    """It leaves out what bots drop or change: cache markers, ids, citations, thinking and server tools."""
    gist = content.strip() if isinstance(content, str) else "".join(map(_gist, content)).strip()
    return of_text(f"{role}:{gist}")


def of_value(value: Any) -> int:
    return of_text(json.dumps(value))


def of_text(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), signed=True)


def _gist(block: Block) -> str:
    match kind_of(block):
        case "text":
            return block_text(block)
        case "tool_use":
            return f"\0{block.get('name')}{json.dumps(block.get('input'), sort_keys=True)}"
        case "tool_result":
            return f"\0{block_text(block)}"
        case "image" | "document":
            return f"\0{json.dumps(block.get('source'), sort_keys=True)}"
    return ""
