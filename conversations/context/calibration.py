"""Learning from billed usage how many of a model's tokens go to one of tiktoken's."""

import statistics
from collections.abc import Sequence

from conversations.context.blocks import Content, blocks_of, kind_of
from conversations.context.rendering import Request
from conversations.context.tokens import MESSAGE_TOKENS, count_content, count_tools

LEAST_FACTOR, MOST_FACTOR = 0.9, 1.8
LEAST_CALLS = 3
LARGE_TOKENS = 1000
LARGE_TOKENS_WITH_TOOLS = 4000  # Their hidden prompt is known only to within about 200.

# Each of these makes the server add to the prompt or take from it.
_REWRITING = ("context_management", "mcp_servers", "container", "output_format")


def count_request(request: Request) -> int:
    """The whole prompt, before the model's factor."""
    messages = sum(count_content(message["content"]) + MESSAGE_TOKENS for message in request["messages"])
    return count_tools(request.get("tools")) + count_content(request.get("system") or "") + messages


def billed_ratio(request: Request, billed: int) -> float | None:
    """Billed tokens for each counted one. Only a large, text-only call tells."""
    if not _is_text_only(request):
        return None
    counted = count_request(request)
    is_large = counted >= (LARGE_TOKENS_WITH_TOOLS if request.get("tools") else LARGE_TOKENS)
    return billed / counted if is_large else None


def factor_of(ratios: Sequence[float]) -> float | None:
    """The median, since a call whose request was recorded in part is far off."""
    if len(ratios) < LEAST_CALLS:
        return None
    return round(min(max(statistics.median(ratios), LEAST_FACTOR), MOST_FACTOR), 2)


def _is_text_only(request: Request) -> bool:
    output = request.get("output_config")
    if any(map(request.get, _REWRITING)) or (isinstance(output, dict) and output.get("format")):
        return False
    has_own_tools = all(tool.get("type") in (None, "custom") for tool in request.get("tools") or [])
    return has_own_tools and all(_is_text(message["content"]) for message in request["messages"])


def _is_text(content: Content) -> bool:
    if not isinstance(content, str | list):
        return False
    return all(
        isinstance(block, dict)
        and kind_of(block) in ("text", "tool_use", "tool_result")
        and (not block.get("content") or _is_text(block["content"]))
        for block in blocks_of(content)
    )
