"""Cutting a bulky tool result down to its opening."""

from conversations.context.blocks import Block, Content, block_text, kind_of
from conversations.context.tokens import count_block

BULKY_TOKENS = 150
KEPT_CHARACTERS = 80


def shortened(content: Content) -> Content:
    if isinstance(content, str):
        return content
    return [_stub(block) if _is_bulky(block) else block for block in content]


def _is_bulky(block: Block) -> bool:
    return kind_of(block) == "tool_result" and count_block(block) > BULKY_TOKENS


def _stub(block: Block) -> Block:
    stub = {**block, "content": f"{block_text(block)[:KEPT_CHARACTERS]}… [shortened]"}
    return stub if count_block(stub) < count_block(block) else block
