"""Where the recent messages begin. No cut goes past the scene's `latest_cut`, even if that is over budget."""

from bisect import bisect_left
from collections.abc import Callable

from conversations.context.scene import Cut, Scene


def by_count(scene: Scene) -> Cut:
    """The last `max_turns` turns or `max_messages` messages, whichever is less, and within any budget."""
    turns, messages = scene.settings.max_turns, scene.settings.max_messages
    start = max(scene.turn_start(turns) if turns else 0, scene.length - messages if messages else 0)
    return tight(scene, scene.room, earliest=start)


def tight(scene: Scene, room: int, earliest: int = 0) -> Cut:
    """As much as fits, so the cut moves on every turn."""
    return _allowed(scene, max(earliest, _first_fitting(scene, room, 0)), room, 0)


def within(scene: Scene, wanted: int, room: int, whole_from: int) -> Cut:
    """About `wanted` tokens. Up to `room` may go to starting at a turn."""
    return _allowed(scene, _first_fitting(scene, wanted, whole_from), room, whole_from)


def stepped(scene: Scene, room: int, whole_from: int = 0) -> Cut:
    """From half the room to all of it. The cut stays put for many turns, and so the prompt cache hits."""
    fitting = _first_fitting(scene, room, whole_from)
    if fitting > scene.first:
        fitting = _next_step(
            scene,
            fitting,
            room // 2,
            lambda at: scene.weight(0, at) - scene.shortenable(0, min(at, whole_from)),
        )
    return _allowed(scene, fitting, room, whole_from)


def stepped_shortening(scene: Scene, allowance: int) -> int:
    """The position from which tool results stay whole, if what could be shortened may take up `allowance`."""
    fitting = bisect_left(
        range(scene.latest_cut), True, key=lambda at: scene.shortenable(at, scene.latest_cut) <= allowance
    )
    return fitting and _next_step(scene, fitting, allowance // 2, lambda at: scene.shortenable(0, at))


def _first_fitting(scene: Scene, room: int, whole_from: int) -> int:
    if scene.size(Cut(scene.first, whole_from)) <= room:
        return scene.first

    def fits(start: int) -> bool:
        cut = Cut(start, whole_from)
        return scene.size(cut) - scene.opener_size(cut) <= room

    return bisect_left(range(scene.latest_cut), True, lo=min(scene.first + 1, scene.latest_cut), key=fits)


def _next_step(scene: Scene, position: int, step: int, total_before: Callable[[int], int]) -> int:
    """Steps are counted from the conversation's start, so no later message moves them."""
    step = max(step, 1)
    mark = (total_before(position - 1) // step + 1) * step
    return bisect_left(range(scene.latest_cut), mark, lo=position, key=total_before)


def _allowed(scene: Scene, position: int, room: int, whole_from: int) -> Cut:
    """The first cut from `position` on that fits: between turns if possible, or else before a reply."""
    if position <= scene.first:
        return Cut(scene.first, whole_from)
    between = Cut(scene.turn_start_from(position) or scene.question, whole_from)
    if between.start >= position or (scene.size(between) <= room and not scene.settings.max_messages):
        return between
    replies = [at for at in range(position, scene.latest_cut) if scene.entry(at).role == "assistant"] + [
        scene.latest_cut
    ]
    may_ask = scene.question < replies[0] and scene.entry(scene.question).starts_turn
    for with_question in (True, False) if may_ask else (False,):
        for start in replies:
            if scene.size(cut := Cut(start, whole_from, with_question)) <= room:
                return cut
    return Cut(scene.latest_cut, whole_from)
