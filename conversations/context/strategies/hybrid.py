"""Pinned messages, key facts, memory, summary and recent turns, inside the budget."""

from conversations.context import cuts
from conversations.context.plan import Plan, summary_size
from conversations.context.record import Record
from conversations.context.scene import Cut, Scene
from conversations.context.strategies.kept import Kept

# The room for key facts and extracts: most of a small budget, and a fifth of a large one.
FOUND_SHARE_OF_SMALL = 0.6
FOUND_TOKENS = 700
FOUND_SHARE_OF_LARGE = 0.2
BULK_SHARE = 0.4  # Of the messages' room, for tool results that stay whole.


def plan(scene: Scene) -> Plan:
    kept = Kept.of(scene)
    found = int(max(min(scene.room * FOUND_SHARE_OF_SMALL, FOUND_TOKENS), scene.room * FOUND_SHARE_OF_LARGE))
    cut = Cut(scene.first)
    reserved = kept.size(scene, cut)
    if scene.size(cut) > scene.room - reserved:
        reserved = min(kept.size(scene) + found, scene.room * 3 // 4)
        cut = _cut(scene, kept, scene.room - reserved, found)

    left = scene.room - scene.size(cut)
    record = kept.record(scene, cut, min(reserved, left), found, summary_size(scene.room))
    aside = Record(left - record.tokens)
    aside.add_memory(kept.split_memory(scene, cut)[1])
    return Plan(cut, record, aside)


def _cut(scene: Scene, kept: Kept, room: int, found: int) -> Cut:
    """Shorten old tool results first, and drop what people said only if that is not enough."""
    whole_from = cuts.stepped_shortening(scene, int(room * BULK_SHARE))
    for cut in (Cut(scene.first, whole_from), Cut(scene.first, scene.floor)):
        if scene.size(cut) <= room:
            return cut
        if scene.size(cut) <= room + found and scene.bulk(0, cut.whole_from):
            needed = kept.record(scene, cut, scene.room - room, found, 0).tokens
            if scene.size(cut) + needed <= scene.room:
                return cut
    if kept.summary:
        uncovered = Cut(scene.turn_start_upto(kept.summary.covers), whole_from)
        if scene.size(uncovered) <= room:
            return uncovered
    return cuts.stepped(scene, room, whole_from)
