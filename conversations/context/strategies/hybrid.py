"""Pinned messages, key facts, memory, summary and recent turns, inside the budget."""

from conversations.context import cuts
from conversations.context.plan import Plan, summary_size
from conversations.context.record import Record
from conversations.context.scene import Cut, Scene
from conversations.context.strategies.record_inputs import RecordInputs

# The room for key facts and extracts: most of a small budget, and a fifth of a large one.
FACT_SHARE_OF_SMALL = 0.6
FACT_TOKENS = 700
FACT_SHARE_OF_LARGE = 0.2
TOOL_RESULT_SHARE = 0.4  # Of the messages' room, for tool results that stay whole.


def plan(scene: Scene) -> Plan:
    inputs = RecordInputs.of(scene)
    return filled(scene, inputs, *choose_cut(scene, inputs))


def choose_cut(scene: Scene, inputs: RecordInputs) -> tuple[Cut, int]:
    """The cut, and the tokens that it leaves for the record."""
    cut = Cut(scene.first)
    reserved = inputs.size(scene, cut)
    if scene.size(cut) > scene.room - reserved:
        reserved = max(min(inputs.size(scene) + fact_room(scene), scene.room * 3 // 4), inputs.operator_size)
        cut = _cut(scene, inputs, scene.room - reserved, fact_room(scene))
    return cut, reserved


def filled(scene: Scene, inputs: RecordInputs, cut: Cut, reserved: int) -> Plan:
    left = scene.room - scene.size(cut)
    return with_record(scene, inputs, cut, record(scene, inputs, cut, min(reserved, left)))


def record(scene: Scene, inputs: RecordInputs, cut: Cut, room: int) -> Record:
    return inputs.record(scene, cut, room, fact_room(scene), summary_size(scene.room))


def with_record(scene: Scene, inputs: RecordInputs, cut: Cut, record: Record) -> Plan:
    turn_record = Record(scene.room - scene.size(cut) - record.tokens)
    turn_record.add_memory(inputs.split_memory(scene, cut)[1])
    return Plan(cut, record, turn_record)


def fact_room(scene: Scene) -> int:
    return int(max(min(scene.room * FACT_SHARE_OF_SMALL, FACT_TOKENS), scene.room * FACT_SHARE_OF_LARGE))


def _cut(scene: Scene, inputs: RecordInputs, room: int, fact_room: int) -> Cut:
    """Shorten old tool results first, and drop what people said only if that is not enough."""
    whole_from = cuts.stepped_shortening(scene, int(room * TOOL_RESULT_SHARE))
    for cut in (Cut(scene.first, whole_from), Cut(scene.first, scene.latest_cut)):
        if scene.size(cut) <= room:
            return cut
        if scene.size(cut) <= room + fact_room and scene.shortenable(0, cut.whole_from):
            needed = inputs.record(scene, cut, scene.room - room, fact_room, 0).tokens
            if scene.size(cut) + needed <= scene.room:
                return cut
    if inputs.summary:
        uncovered = Cut(scene.turn_start_upto(inputs.summary.covers), whole_from)
        if scene.size(uncovered) <= room:
            return uncovered
    return cuts.stepped(scene, room, whole_from)
