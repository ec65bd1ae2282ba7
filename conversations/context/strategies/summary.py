"""Everything while it fits. After that, the latest summary and all that it does not cover."""

from conversations.context import cuts
from conversations.context.plan import RECENT_TURNS, Plan, summary_size
from conversations.context.record import SUMMARY, Record, frame_tokens, line_tokens
from conversations.context.scene import Cut, Scene


def plan(scene: Scene) -> Plan:
    if scene.full_size <= scene.room:
        return Plan(Cut(scene.first))
    stored, extracts = scene.summary, summary_size(scene.room)
    reserved = frame_tokens() + line_tokens(f"{SUMMARY}:") + (line_tokens(stored.text) if stored else 0)
    recent_from = max(scene.turn_start(RECENT_TURNS), scene.first)

    cut = Cut(scene.turn_start_upto(stored.covers) if stored else scene.first)
    if scene.size(cut) > scene.room - reserved:
        room = scene.room - reserved - min(extracts, scene.room // 3)
        cut = cuts.stepped(scene, room)
        if cut.start > recent_from:  # A whole step would take recent turns that there may be room for.
            cut = cuts.tight(scene, room, earliest=recent_from)

    record = Record(scene.room - scene.size(cut))
    if stored:
        record.add_summary(stored)
    record.add_extracts(scene, min(cut.start, recent_from), min(extracts, scene.room // 3))
    return Plan(cut, record)
