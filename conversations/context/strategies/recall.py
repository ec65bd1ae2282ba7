"""As `hybrid`, with few recent turns, and the room that is saved spent on older messages that matter now."""

from datetime import date

import numpy as np

from conversations.context import cuts
from conversations.context.history import History
from conversations.context.plan import Plan
from conversations.context.record import RECALLED, Record, line_tokens, quote
from conversations.context.relevance import relevance
from conversations.context.scene import Cut, Scene
from conversations.context.strategies import hybrid
from conversations.context.strategies.record_inputs import RecordInputs

LEAST_TURNS = 2
RECENT_SHARE = 0.05
FACT_SHARE = 0.06
MAX_RECORD_SHARE = 0.5
# Scores are divided by this power of a message's size, so that one long message cannot crowd out many.
SIZE_PENALTY = 0.15


class QuoteSizes:
    def __init__(self) -> None:
        self.tokens: list[int] = []

    def add(self, history: History, position: int) -> None:
        entry = history.entries[position]
        self.tokens.append(line_tokens(f"{entry.speaker}: {entry.text}"))


def plan(scene: Scene) -> Plan:
    inputs = RecordInputs.of(scene)
    if scene.size(Cut(scene.first)) + inputs.size(scene, Cut(scene.first)) <= scene.room:
        return hybrid.plan(scene)

    cut = _recent(scene)
    if scene.size(cut) > scene.room - inputs.operator_size:
        cut = cuts.tight(scene, scene.room - inputs.operator_size, earliest=cut.start)
    left, fact_room = scene.room - scene.size(cut), int(scene.room * FACT_SHARE)
    wanted = min(inputs.size(scene) + fact_room, int(scene.room * MAX_RECORD_SHARE))
    reserved = min(max(wanted, inputs.operator_size), left)
    record = inputs.record(scene, cut, reserved, fact_room, extract_room=0)
    turn_record = Record(left - record.tokens)
    turn_record.add_memory(inputs.split_memory(scene, cut)[1])
    _write(
        scene,
        turn_record,
        _choose(scene, min(cut.start, scene.question), turn_record.left(RECALLED), record.quoted),
    )
    return Plan(cut, record, turn_record)


def _recent(scene: Scene) -> Cut:
    cut = cuts.stepped(scene, int(scene.room * RECENT_SHARE))
    least = max(scene.turn_start(LEAST_TURNS), scene.first)
    return cut if cut.start <= least else cuts.tight(scene, scene.room // 2, earliest=least)


def _choose(scene: Scene, end: int, room: int, pinned: list[int]) -> list[int]:
    if not end or room <= 0 or scene.question == scene.length:
        return []
    question, similarity = scene.entry(scene.question).text, scene.source.similarity
    scores = relevance(scene.history, end, question, similarity(question) if similarity else ())
    scores += np.linspace(1e-6, 2e-6, end)  # With nothing else to go by, the newest.
    scores[pinned and [at for at in pinned if at < end]] = 0
    sizes = scene.history.index(QuoteSizes, end).tokens
    chosen, days = [], set()
    for at in np.argsort(-scores / np.array(sizes[:end]) ** SIZE_PENALTY, kind="stable").tolist():
        if room < 6 or not scores[at]:
            break
        if sizes[at] > room:
            continue
        day = _day(scene, at)
        size = sizes[at] + (line_tokens(str(day)) if day and day not in days else 0)
        if size <= room:
            chosen.append(at)
            days.add(day)
            room -= size
    return sorted(chosen)


def _write(scene: Scene, turn_record: Record, positions: list[int]) -> None:
    days = set()
    for at in positions:
        if (day := _day(scene, at)) and day not in days:
            turn_record.add(RECALLED, str(day))
            days.add(day)
        if turn_record.add(RECALLED, quote(scene, at)):
            turn_record.quoted.append(at)


def _day(scene: Scene, position: int) -> date | None:
    said_at = scene.entry(position).created_at
    return said_at.date() if said_at else None
