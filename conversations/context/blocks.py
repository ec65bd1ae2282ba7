"""Reading a message's content, which is a string or a list of Messages API blocks of any shape."""

import json
from typing import Any

Block = dict[str, Any]
Content = str | list[Block]

THINKING = ("thinking", "redacted_thinking")

# Where the blocks that tools return keep their words. The other fields are ids and opaque data.
_PROSE_FIELDS = ("title", "url", "text", "content", "stdout", "stderr")


def blocks_of(content: Content) -> list[Block]:
    return [text_block(content)] if isinstance(content, str) else content


def text_block(text: str) -> Block:
    return {"type": "text", "text": text}


def kind_of(block: Block) -> str:
    return str(block.get("type"))


def is_call(block: Block) -> bool:
    """A call of any tool: the application's, the server's or an MCP server's."""
    return kind_of(block).endswith("tool_use")


def is_result(block: Block) -> bool:
    return kind_of(block).endswith("tool_result")


def is_signed_compaction(block: Block) -> bool:
    return kind_of(block) == "compaction" and bool(block.get("signature"))


def without_thinking(content: Content) -> Content:
    return content if isinstance(content, str) else [b for b in content if kind_of(b) not in THINKING]


def starts_turn(role: str, content: Content) -> bool:
    """A turn starts at a user message that is not a tool result."""
    return role == "user" and not any(kind_of(block) == "tool_result" for block in blocks_of(content))


def text_of(content: Content) -> str:
    """What people and tools said. Thinking and attachments are left out, but a plain-text document is not."""
    if isinstance(content, str):
        return content
    return "\n".join(filter(None, map(block_text, content)))


def block_text(block: Block) -> str:
    if is_call(block):
        return f"{block.get('name', '')} {as_json(block.get('input', {}))}"
    return _prose(block)


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _prose(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        parts = value
    elif isinstance(value, dict):
        parts = [*(value.get(field) for field in _PROSE_FIELDS), _document_text(value.get("source"))]
    else:
        return ""
    return "\n".join(filter(None, map(_prose, parts)))


def _document_text(source: object) -> object:
    if not isinstance(source, dict):
        return None
    return source.get("data") if source.get("type") == "text" else source.get("content")
