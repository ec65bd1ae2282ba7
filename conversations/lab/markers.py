"""The cache markers of a context's request, worked out without rendering it.

A prefix is named by what decides its text, so a call takes the same time however long its prompt is.
"""

import math
from collections.abc import Hashable, Iterator
from dataclasses import replace

from conversations.context import Context
from conversations.context.blocks import blocks_of
from conversations.lab.cache import LOOKBACK_BLOCKS, Marker


def markers_of(context: Context, unseen_tokens: int = 0) -> list[Marker]:
    """`unseen_tokens` stand in the system prompt, though the context lacks them."""
    if not context.settings.cache:
        return []
    scene, plan, source = context.scene, context.plan, context.scene.source
    record = hash(plan.record.text)
    stop = (
        scene.question if plan.turn_record.tokens else scene.length
    )  # What is cached ends before the turn record.
    has_messages = stop > plan.cut.start

    markers, lifetime = [], context.lifetime or "5m"
    if source.system_prompt.strip() or unseen_tokens:
        markers.append(Marker(math.ceil(source.head_tokens * source.factor), ["system"], lifetime))
    if plan.record.tokens and (context.settings.placement == "system" or not has_messages):
        markers.append(
            Marker(math.ceil((source.head_tokens + plan.record.tokens) * source.factor), [record], lifetime)
        )
    if has_messages and context.lifetime:
        markers.append(Marker(context.tokens_upto(stop), list(_prefixes(context, record, stop)), lifetime))
    return [replace(marker, tokens=marker.tokens + unseen_tokens) for marker in markers]


def _prefixes(context: Context, record: int, stop: int) -> Iterator[Hashable]:
    """The prefix that ends at `stop`, and then each shorter one that the API looks back at."""
    scene, cut = context.scene, context.plan.cut
    opening = record, scene.compacted, cut.start, cut.with_question
    stripped_upto = 0 if context.keeps_thinking else scene.question
    blocks = 0
    for end in range(stop, cut.start, -1):
        if blocks >= LOOKBACK_BLOCKS:
            return
        shortened = scene.shortenable(cut.start, min(cut.whole_from, end))
        yield opening, end, shortened, scene.thinking(cut.start, min(stripped_upto, end))
        blocks += len(blocks_of(scene.entry(end - 1).content))
    yield record
