"""A call's billed tokens and cost, split among the parts of its request and its reply.

The API bills a prompt as a whole, so each part's share of it is an estimate. The shares add up to the bill.
"""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from zlib import crc32

from conversations.analysis.outlines import Part, apportion
from conversations.analysis.stored_calls import StoredCall
from conversations.context import default_factor
from conversations.context.tokens import TOOL_PROMPT_TOKENS
from costs.models import Charge

LABELS = {
    Part.SYSTEM: "System prompt",
    Part.TOOLS: "Tool definitions",
    Part.HISTORY: "History and the new message",
    Part.TOOL_RESULTS: "Tool results",
    Part.ATTACHMENTS: "Attachments",
    Part.THINKING: "Thinking, sent back",
    Part.UNSEEN: "Input that the request does not show",
    Part.REPLY: "Replies",
    Part.REPLY_THINKING: "Thinking in replies",
    Part.SEARCHES: "Searches",
}

Parts = dict[str, list[int]]  # Tokens and nano-dollars.


class ToolUse(NamedTuple):
    digest: int
    is_used: bool
    was_used: bool  # Earlier in the request's history.
    tokens: int
    nanos: int


def split(call: StoredCall) -> Parts:
    if (charge := call.charge) is None:
        return {}
    row = _prompt_row(call, charge)
    sizes = apportion(charge.prompt_tokens, [weight for _, weight in row])
    tokens = Counter[Part]()
    bands = [Counter[Part](), Counter[Part](), Counter[Part]()]
    ends = [
        charge.cache_read_tokens,
        charge.cache_read_tokens + charge.cache_write_tokens,
        charge.prompt_tokens,
    ]
    start, band = 0, 0
    for (part, _), size in zip(row, sizes, strict=True):  # Reads come first, then writes, then the rest.
        tokens[part] += size
        stop = start + size
        while start < stop:
            while ends[band] <= start:
                band += 1
            bands[band][part] += min(stop, ends[band]) - start
            start = min(stop, ends[band])
    nanos = Counter[Part]()
    for counts, cost in zip(
        bands, (charge.cache_read_nanos, charge.cache_write_nanos, charge.input_nanos), strict=True
    ):
        nanos.update(dict(zip(counts, apportion(cost, list(counts.values())), strict=True)))
    thinking = _thinking_tokens(call, charge)
    output = [charge.output_tokens - thinking, thinking]
    for part, size, cost in zip(
        (Part.REPLY, Part.REPLY_THINKING), output, apportion(charge.output_nanos, output), strict=True
    ):
        tokens[part], nanos[part] = size, cost
    nanos[Part.SEARCHES] = charge.search_nanos
    return {part: [tokens[part], nanos[part]] for part in Part if tokens[part] or nanos[part]}


def pack_tools(call: StoredCall) -> bytes:
    """For each tool that was sent: the digest of its name, then its size with two bits for its use."""
    if call.charge is None:
        return b""
    called = set(call.reply.calls if call.reply else ())
    earlier = {name for message in call.outline.messages for name in message.calls}
    sizes = Counter[str]()
    for tool in call.outline.tools.units:
        sizes[tool.name] += tool.tokens
    packed = array("I")
    for name, size in sizes.items():
        if name and size:
            packed.extend(
                [name_digest(name), size << 2 | _is_among(name, called) << 1 | _is_among(name, earlier)]
            )
    return packed.tobytes()


def unpack_tools(packed: bytes | memoryview, parts: Parts) -> Iterator[ToolUse]:
    numbers = array("I", bytes(packed))
    weights = [*(number >> 2 for number in numbers[1::2]), TOOL_PROMPT_TOKENS]
    tokens, nanos = (apportion(whole, weights) for whole in parts.get(Part.TOOLS, [0, 0]))
    for at, (digest, number) in enumerate(zip(numbers[::2], numbers[1::2], strict=True)):
        yield ToolUse(digest, bool(number & 2), bool(number & 1), tokens[at], nanos[at])


def name_digest(name: str) -> int:
    return crc32(name.encode())


def _is_among(name: str, called: set[str]) -> bool:
    """The server's code execution tool is called under longer names."""
    return name in called or (name == "code_execution" and any(each.endswith(name) for each in called))


def _prompt_row(call: StoredCall, charge: Charge) -> Sequence[tuple[Part, float]]:
    """The parts of the prompt in the order in which they were sent, each with its estimated size."""
    outline, factor = call.outline, default_factor(charge.model)
    row = [(part, size * factor) for unit in outline.units for part, size in unit.parts]
    excess = outline.tokens * factor - charge.prompt_tokens
    turn = max((at for at, unit in enumerate(outline.units) if unit.starts_turn), default=0)
    earlier = sum(len(unit.parts) for unit in outline.units[:turn])
    if 0 < sum(size for part, size in row[:earlier] if part == Part.THINKING) < 2 * excess:
        # Some models drop the thinking of earlier turns, and do not bill it.
        row[:earlier] = [each for each in row[:earlier] if each[0] != Part.THINKING]
    if (excess < 0 and not call.is_whole) or not outline.tokens:
        row.append((Part.UNSEEN, -excess))
    return row


def _thinking_tokens(call: StoredCall, charge: Charge) -> int:
    """A reply shows only a summary of its thinking, so that is what its other blocks do not account for."""
    details = charge.usage.get("output_tokens_details")
    if isinstance(details, dict) and isinstance(given := details.get("thinking_tokens"), int):
        return min(max(given, 0), charge.output_tokens)
    sizes = dict(call.reply.parts if call.reply else ())
    if sizes.pop(Part.THINKING, None) is None:
        return 0
    said = sizes.get(Part.HISTORY, 0) * default_factor(charge.model)
    return max(0, charge.output_tokens - round(said))
