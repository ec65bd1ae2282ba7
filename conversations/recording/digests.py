"""Hashes that recognise a message when it comes again, whatever a bot or a tracer did to its form."""

import json
from hashlib import blake2b
from typing import Any

from pydantic_core import to_json

from conversations.context import Block, Content
from conversations.context.blocks import block_text, kind_of
from conversations.context.message_form import bare

_sorted_json = json.JSONEncoder(sort_keys=True).encode


def of_message(role: str, content: Content) -> int:
    """It leaves out what bots drop or change: cache markers, ids, citations, thinking and server tools."""
    gist = content.strip() if isinstance(content, str) else "".join(map(_gist, content)).strip()
    return of_text(f"{role}:{gist}")


def of_form(content: Content, extra: dict[str, Any] | None = None) -> int:
    """Tells apart messages with one digest that would not read back alike. It is 0 for plain text."""
    content = bare(content)
    if isinstance(content, list):
        return _of_bytes(to_json([[sorted(block.items()) for block in content], extra or None]))
    return _of_bytes(to_json([content, extra or None])) if extra or content != content.strip() else 0


def of_value(value: Any) -> int:
    return of_text(json.dumps(value))


def of_text(text: str) -> int:
    return _of_bytes(text.encode())


def _of_bytes(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=8).digest(), signed=True)


def _gist(block: Block) -> str:
    match kind_of(block):
        case "text":
            return block_text(block)
        case "tool_use":
            return f"\0{block.get('name')}{_sorted_json(block.get('input'))}"
        case "tool_result":
            return f"\0{block_text(block)}"
        case "image" | "document":
            return f"\0{_sorted_json(block.get('source'))}"
    return ""
