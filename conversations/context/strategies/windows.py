"""The strategies that keep a plain run of recent messages."""

from conversations.context import cuts
from conversations.context.plan import Plan
from conversations.context.record import Record
from conversations.context.scene import Cut, Scene

MOST_MEMORY_TOKENS = 4000


def full(scene: Scene) -> Plan:
    return Plan(Cut(scene.first))


def last_turns(scene: Scene) -> Plan:
    return Plan(cuts.by_count(scene))


def token_window(scene: Scene) -> Plan:
    return Plan(cuts.tight(scene, scene.room))


def memory(scene: Scene) -> Plan:
    least = scene.size(cuts.tight(scene, 0))
    record = Record(min(MOST_MEMORY_TOKENS, scene.room // 2, scene.room - least))
    record.add_memory(scene.memory)
    return Plan(cuts.tight(scene, scene.room - record.tokens, earliest=cuts.by_count(scene).start), record)
