"""Keeping a cut and its record from call to call, since any change to them means writing the prompt again.

No earlier context is stored, so the choices of the latest calls are worked out again.
"""

from bisect import bisect_left
from dataclasses import replace
from typing import NamedTuple

from conversations.context import cuts
from conversations.context.pauses import CallTimes
from conversations.context.plan import Plan
from conversations.context.scene import Cut, Scene
from conversations.context.strategies import hybrid
from conversations.context.strategies.record_inputs import RecordInputs

# Shares of the room for messages. A cut must leave so much free, or else it keeps only so much.
LEAST_FREE_SHARE = 0.25
KEPT_SHARE = 0.5
ROOMS_WORKED_OUT = 8  # A choice is made afresh each time the history grows by so many times the room.


class Choice(NamedTuple):
    cut: Cut
    reserved: int  # Tokens, for the record.
    made_at: int  # How many messages there were.

    def plan(self, scene: Scene, inputs: RecordInputs) -> Plan:
        record = hybrid.record(scene, inputs, self.cut, self.reserved)
        if scene.size(self.cut) + record.tokens > scene.room:
            return hybrid.filled(scene, inputs, self.cut, self.reserved)
        return hybrid.with_record(scene, inputs, self.cut, record)


def earliest(scene: Scene) -> int:
    """No call before this position is worked out again, so a long history is no slower than a short one."""
    step = max(scene.room, 1) * ROOMS_WORKED_OUT
    mark = scene.weight(0, scene.length) // step * step
    return max(bisect_left(range(scene.length), mark, key=lambda at: scene.weight(0, at)), scene.first + 1)


def call_from(scene: Scene, position: int) -> Scene:
    """The scene of the first call that had at least so many messages, or else this one."""
    replies = scene.history.index(CallTimes, scene.stored).replies
    call = bisect_left(replies, position)
    return scene.at(replies[call]) if call < len(replies) and replies[call] < scene.stored else scene


def known_to(call: Scene, inputs: RecordInputs) -> RecordInputs:
    return replace(inputs, memory=[item for item in inputs.memory if item.position < call.question])


def is_covered(scene: Scene, inputs: RecordInputs, cut: Cut) -> bool:
    """Whether the summary stands for every message that the cut drops."""
    return cut.start <= (scene.turn_start_upto(inputs.summary.covers) if inputs.summary else scene.first)


def with_room_to_grow(call: Scene, inputs: RecordInputs) -> Choice:
    """The cut of `hybrid` if it loses nothing and will last for some calls, or else a deeper one."""
    inputs = known_to(call, inputs)
    cut, reserved = hybrid.choose_cut(call, inputs)
    room = call.room - reserved
    free = call.room - call.size(cut) - hybrid.record(call, inputs, cut, reserved).tokens
    if cut != Cut(call.first) and (free < room * LEAST_FREE_SHARE or not is_covered(call, inputs, cut)):
        cut = max(cut, cuts.within(call, int(room * KEPT_SHARE), room, cut.whole_from))
    return Choice(cut, reserved, call.length)


def held(scene: Scene, inputs: RecordInputs, choice: Choice) -> Choice:
    """The choice that stands at this call, after that one. Each lasts until the prompt is over budget."""
    while choice.made_at < scene.length:
        room = scene.room - hybrid.record(scene, inputs, choice.cut, choice.reserved).tokens
        outgrown_at = _outgrown_at(scene, choice, room)
        if outgrown_at > scene.length and scene.size(choice.cut) <= room:
            break
        choice = with_room_to_grow(call_from(scene, outgrown_at), inputs)
    return choice


def _outgrown_at(scene: Scene, choice: Choice, room: int) -> int:
    """How many messages there were by then. Thinking is left out, since a later turn strips it."""
    cut = choice.cut
    fixed = call_from(scene, choice.made_at).opener_size(cut) - scene.shortenable(cut.start, cut.whole_from)
    next_turn = scene.turn_start_from(cut.start) if cut.with_question else None

    def is_outgrown(length: int) -> bool:
        size = fixed + scene.weight(cut.start, length) - scene.thinking(cut.start, length)
        return size > room or (next_turn is not None and next_turn < length)

    return bisect_left(range(scene.length + 1), True, lo=choice.made_at + 1, key=is_outgrown)
