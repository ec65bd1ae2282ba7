"""The beta features that a request needs for what it holds."""

from collections.abc import Iterable
from typing import Any

from conversations.context.blocks import THINKING, Block, blocks_of, is_signed_compaction, kind_of
from conversations.context.tokens import binds_thinking

HEADER = "anthropic-beta"
THINKING_BINDING = "thinking-binding-controls-2026-08-01"
THRESHOLD_COMPACTION, SIGNED_COMPACTION = "compact-2026-01-12", "compact-2026-09-04"

_BY_TYPE = {  # Of a block or a tool.
    "compaction": THRESHOLD_COMPACTION,
    "advisor_20260301": "advisor-tool-2026-03-01",
    "advisor_tool_result": "advisor-tool-2026-03-01",
    "tool_addition": "mid-conversation-tool-changes-2026-07-01",
    "tool_removal": "mid-conversation-tool-changes-2026-07-01",
    "computer_20241022": "computer-use-2024-10-22",
    "computer_20250124": "computer-use-2025-01-24",
    "computer_20251124": "computer-use-2025-11-24",
}


def with_needed_betas(request: dict[str, Any]) -> dict[str, Any]:
    """Bound thinking always goes with leave to drop it, since no store shows every change of its prefix."""
    blocks = [block for message in request["messages"] for block in blocks_of(message["content"])]
    betas = list(filter(None, map(_beta_for, [*request.get("tools", []), *blocks])))
    body: dict[str, Any] = {}
    if THRESHOLD_COMPACTION in betas:
        body["context_management"] = {"edits": [{"type": "compact_20260112"}]}
    if binds_thinking(request["model"]) and any(kind_of(block) in THINKING for block in blocks):
        betas.append(THINKING_BINDING)
        body["thinking"] = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    return with_betas(request, betas) | ({"extra_body": body} if body else {})


def with_betas(request: dict[str, Any], betas: Iterable[str]) -> dict[str, Any]:
    """The request with these in its header, ahead of any that it has."""
    names = ",".join(dict.fromkeys([*betas, *betas_of(request)]))
    return request | {"extra_headers": {HEADER: names}} if names else request


def betas_of(request: dict[str, Any]) -> list[str]:
    return list(filter(None, request.get("extra_headers", {}).get(HEADER, "").split(",")))


def _beta_for(part: Block) -> str | None:
    return SIGNED_COMPACTION if is_signed_compaction(part) else _BY_TYPE.get(kind_of(part))
