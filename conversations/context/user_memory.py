"""What a context draws from the same user's other conversations: memory items, and messages that matter now.

It goes in the turn record, since it depends on the next message and must not spoil the cached prefix.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime

from conversations.context.masking import MOST_REMEMBERED, known_secrets
from conversations.context.plan import Plan
from conversations.context.record import Record, frame_tokens, line_tokens, memory_line
from conversations.context.scene import Cut, Scene
from conversations.context.secrets import KnownSecrets, secrets_in
from conversations.context.source import PastItem, PastMessage, Recollection, StoredMemory

ITEMS = "Memory from this user's other conversations"
MESSAGES = "Messages from this user's other conversations"

USUAL_TOKENS = 2000  # The most that it takes, unless its share of a large budget is more.
SHARE = 0.25  # Of the room, held back for it when the conversation could use it all.
FIRST_ITEM_SHARE = 0.12  # Of its own room, for items before any message is chosen.
LEAST_LINE_TOKENS = 6


def with_user_memory(scene: Scene, plan_for: Callable[[Scene], Plan]) -> Plan:
    """The plan that `plan_for` makes, with what the user's other conversations add to it."""
    recollect = scene.source.recollect
    if not (scene.settings.user_memory and recollect and scene.question < scene.length):
        return plan_for(scene)
    found = recollect(scene.entry(scene.question).text, _known_until(scene))
    if found is None:
        return plan_for(scene)

    share = int(scene.room * SHARE) if scene.settings.token_budget else 0
    plan = plan_for(scene.reserving(max(min(share, scene.room - scene.size(Cut(scene.latest_cut))), 0)))
    left = scene.room - scene.size(plan.cut) - plan.record.tokens - plan.turn_record.tokens
    shared_frame = frame_tokens() if plan.turn_record.sections else 0
    record = _record(found, min(left + shared_frame, max(share, USUAL_TOKENS)), _own_secrets(scene))
    return replace(plan, turn_record=plan.turn_record.after(record))


def _known_until(scene: Scene) -> datetime | None:
    """A context for an earlier turn uses nothing that was said after it."""
    entries = scene.history.entries
    if scene.stored == len(entries):
        return None
    return entries[max(min(scene.question, scene.stored - 1), 0)].created_at


def _own_secrets(scene: Scene) -> KnownSecrets:
    """Another conversation may hold one of this one's with no label."""
    newest = secrets_in(scene.message.text) if scene.message else []
    return KnownSecrets([*known_secrets(scene.history, scene.stored), *newest[:MOST_REMEMBERED]])


def _record(found: Recollection, room: int, secrets: KnownSecrets) -> Record:
    record = Record(room)
    left = record.left(ITEMS) - line_tokens(f"{MESSAGES}:")
    first = _fitting_items(found.items, int(left * FIRST_ITEM_SHARE))
    messages, spare = _fitting_messages(found.messages, left - _size(first))
    items = first + _fitting_items((item for item in found.items if item not in first), spare)
    for item in sorted(items, key=lambda item: item.said_at):
        record.add(ITEMS, secrets.mask(_item_line(item)))

    day = None
    for message, line in found.read(sorted(messages, key=lambda message: (message.said_at, message.number))):
        heading = "" if message.said_at.date() == day else f"{message.said_at.date()}\n"
        if record.add(MESSAGES, heading + secrets.mask(line)):
            day = message.said_at.date()
    return record


def _item_line(item: PastItem) -> str:
    return f"{memory_line(StoredMemory(item.kind, item.text, 0))} ({item.said_at.date()})"


def _size(items: Iterable[PastItem]) -> int:
    return sum(line_tokens(_item_line(item)) for item in items)


def _fitting_items(ranked: Iterable[PastItem], room: int) -> list[PastItem]:
    chosen = []
    for item in ranked:
        if room < LEAST_LINE_TOKENS:
            break
        if (size := _size([item])) <= room:
            chosen.append(item)
            room -= size
    return chosen


def _fitting_messages(ranked: Iterable[PastMessage], room: int) -> tuple[list[PastMessage], int]:
    """Those that fit under one date line a day, and the room that is left."""
    chosen, days = [], set()
    for message in ranked:
        if room < LEAST_LINE_TOKENS:
            break
        day = message.said_at.date()
        if (size := message.tokens + (0 if day in days else line_tokens(str(day)))) <= room:
            chosen.append(message)
            days.add(day)
            room -= size
    return chosen, room
