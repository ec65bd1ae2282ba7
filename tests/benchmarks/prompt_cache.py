"""The lab's model of the prompt cache, against the reads and writes of recorded calls.

python -m tests.benchmarks.prompt_cache exchanges.jsonl

Each recording starts with an empty cache, and its calls follow each other at once.
"""

import argparse
import json
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

from conversations.lab.cache import PromptCache, PromptTokens
from tests.support.markers import measure

NOW = datetime.now(UTC)
UNMARKED = "No cache marker"
COMPARABLE = "The recording starts with an empty cache"
WARM = "It starts by reading what an unrecorded call wrote"
SERVER_SIDE = "The API ran tools or compacted inside the call"


def billed(usage):
    return PromptTokens(
        usage["input_tokens"],
        usage.get("cache_read_input_tokens") or 0,
        usage.get("cache_creation_input_tokens") or 0,
    )


def recordings(path):
    calls = defaultdict(list)
    for line in path.read_text().splitlines():
        exchange = json.loads(line)
        calls[exchange["source"]["path"]].append(exchange)
    return calls.values()


def kind_of(exchange, markers, first):
    response = exchange["response"]
    if not markers:
        return UNMARKED
    if response["usage"].get("iterations") or any(
        b["type"] == "server_tool_use" for b in response["content"]
    ):
        return SERVER_SIDE
    return WARM if billed(first["response"]["usage"]).read else COMPARABLE


def compared(path):
    """Each call's simulated and billed tokens, by the kind of call."""
    pairs = defaultdict(list)
    for exchanges in recordings(path):
        cache = PromptCache(exchanges[0]["request"]["model"])
        for exchange in exchanges:
            tokens, markers = measure(exchange["request"])
            pair = cache.send(tokens, markers, NOW), billed(exchange["response"]["usage"])
            pairs[kind_of(exchange, markers, exchanges[0])].append(pair)
    return pairs


def cost(split):
    """In uncached tokens, at the usual multipliers."""
    return split.uncached + 0.1 * split.read + 1.25 * split.written


def row(kind, pairs):
    def both(part):
        return " / ".join(f"{sum(getattr(pair[side], part) for pair in pairs):,}" for side in (0, 1))

    right = sum((bool(a.read), bool(a.written)) == (bool(b.read), bool(b.written)) for a, b in pairs)
    whole = sum(cost(real) for _, real in pairs)
    error = sum(abs(cost(ours) - cost(real)) for ours, real in pairs) / whole
    scaled = sum(abs(cost(ours) * real.tokens / ours.tokens - cost(real)) for ours, real in pairs) / whole
    figures = [len(pairs), right, both("read"), both("written"), f"{error:.0%}", f"{scaled:.1%}"]
    return f"| {kind} | {' | '.join(map(str, figures))} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("exchanges", type=Path)
    pairs = compared(parser.parse_args().exchanges)
    print(
        "| Calls with markers | Number | Hit or miss right | Read, ours / billed | Written, ours / billed "
        "| Prompt cost error | With billed sizes |\n|---|--:|--:|--:|--:|--:|--:|"
    )
    for kind in (COMPARABLE, WARM, SERVER_SIDE):
        if pairs[kind]:
            print(row(kind, pairs[kind]))
    untouched = sum(not real.read and not real.written for _, real in pairs[UNMARKED])
    print(
        f"\nOf {len(pairs[UNMARKED])} calls without markers, {untouched} left the cache alone, as modelled."
    )


if __name__ == "__main__":
    main()
