"""What `hybrid` keeps, with each change to the prompt made when it costs least.

A change is free when the cache is cold anyway. At any other time it means writing the prompt again.
"""

from bisect import bisect_right
from dataclasses import replace

from conversations.context.caching import Caching
from conversations.context.history import Entry
from conversations.context.plan import RECENT_TURNS, Plan
from conversations.context.record import line_tokens
from conversations.context.scene import Cut, Scene
from conversations.context.source import StoredSummary
from conversations.context.strategies import holding, hybrid
from conversations.context.strategies.holding import Choice
from conversations.context.strategies.record_inputs import RecordInputs

# A cut is brought forward to a cold call if so many times the usual growth until the next would force it.
GROWTH_MARGIN = 2
MOST_EARLY_SHARE = 0.12  # Of the room. More would save more, and give up messages that `hybrid` sends.
MOST_WAITING_SUMMARIES = 3

FITS = "The whole history fits the budget, so nothing is cut and no summary is needed."
OUTGROWN = "The history no longer fits the budget."
SUMMARY_WAITS = "A newer summary waits until the cache is cold, since it would mean writing the prompt again."
UNCACHED = "Cache markers are off, so no moment is cheaper for a cut than another."


def plan(scene: Scene) -> Plan:
    inputs = RecordInputs.of(scene)
    caching = Caching(scene) if scene.settings.cache else None
    ahead = _looking_ahead(scene, caching) if caching else None

    # While every message is sent, only what operators wrote adds anything.
    edited = scene.summary if scene.summary and _is_operators(scene.summary) else None
    whole = replace(inputs, summary=edited, memory=())
    if all(_fits_whole(each, whole) for each in (scene, ahead or scene)):
        return replace(hybrid.filled(scene, whole, *hybrid.choose_cut(scene, whole)), reasons=(FITS,))
    if caching is None:
        return replace(hybrid.plan(scene), reasons=(OUTGROWN, UNCACHED))

    for summary in _usable_summaries(scene, caching):
        inputs = replace(inputs, summary=summary)
        first, is_early = _first_choice(scene, caching, ahead, inputs)
        choice = holding.held(scene, inputs, first)
        if holding.is_covered(scene, inputs, choice.cut) or (ahead and choice.made_at == caching.cold_at):
            break
    reasons = [_why_early(scene, caching) if is_early and choice == first else _why_cut(scene, choice)]
    reasons += [SUMMARY_WAITS] if summary != scene.summary else []
    is_whole = choice.cut == Cut(scene.first)
    return replace(choice.plan(scene, inputs), reasons=(FITS,) if is_whole else tuple(reasons))


def _first_choice(
    scene: Scene, caching: Caching, ahead: Scene | None, inputs: RecordInputs
) -> tuple[Choice, bool]:
    """That of the last call which had to write the whole prompt anyway, and whether its cut came early."""
    summarised_at = _written_at(scene, inputs.summary) + 1 if inputs.summary else 0
    since = min(max(holding.earliest(scene), summarised_at), scene.length)
    if since > caching.cold_at:
        return holding.with_room_to_grow(holding.call_from(scene, since), inputs), False
    call = holding.call_from(scene, caching.cold_at)
    inputs = holding.known_to(call, inputs)
    needed, reserved = hybrid.choose_cut(call, inputs)
    early, reserved_early = _early_cut(ahead, inputs)
    if early > needed and call.size(early) + reserved_early <= call.room:
        return Choice(early, max(reserved, reserved_early), call.length), True
    return Choice(needed, reserved, call.length), False


def _fits_whole(scene: Scene, inputs: RecordInputs) -> bool:
    return scene.size(Cut(scene.first)) + inputs.size(scene, Cut(scene.first)) <= scene.room


def _written_at(scene: Scene, summary: StoredSummary) -> int:
    """The start of the turn in which it was written, going by what it covers."""
    turns = bisect_right(scene.history.turn_starts, summary.covers) + RECENT_TURNS - 1
    return scene.turn_start(scene.turns - turns) if turns < scene.turns else scene.length


def _is_operators(summary: StoredSummary) -> bool:
    return summary.is_edit or bool(summary.operator_sentences)


def _looking_ahead(scene: Scene, caching: Caching) -> Scene | None:
    """The scene of the last cold call, with a blank message for what may be said before the next."""
    growth = int(min(GROWTH_MARGIN * caching.tokens_until_cold(), scene.room * MOST_EARLY_SHARE))
    if growth <= 0 or caching.cold_at <= scene.first:
        return None
    if caching.cold_at > scene.stored and scene.message:
        return scene.at(scene.stored, replace(scene.message, tokens=scene.message.tokens + growth))
    last = scene.entry(caching.cold_at - 1)
    return scene.at(caching.cold_at - 1, Entry(last.role, last.content, last.tokens + growth))


def _early_cut(ahead: Scene | None, inputs: RecordInputs) -> tuple[Cut, int]:
    """Never one that leaves only the turn of the cold call: that is for when nothing else fits."""
    if ahead:
        cut, reserved = hybrid.choose_cut(ahead, inputs)
        if cut.start < ahead.question:
            return cut, reserved
    return Cut(0), 0


def _usable_summaries(scene: Scene, caching: Caching) -> list[StoredSummary | None]:
    """The summary that is in the cached prefix, and then those that are waiting to replace it."""
    # A summary leaves out the recent turns, so one that covers more was written after the last cold call.
    known = scene.at(min(caching.cold_at, scene.stored), scene.message if caching.is_cold else None)
    most_covered = known.turn_start(RECENT_TURNS + 1)
    usable: list[StoredSummary | None] = []
    versions = [None, *scene.summaries]
    for at in reversed(range(len(versions))):
        summary = versions[at]
        usable.insert(0, summary and scene.corrected(summary))
        if summary is None or summary.is_edit or summary.covers <= most_covered:
            break
        if len(usable) > MOST_WAITING_SUMMARIES or _pays_at_once(scene, caching, summary, versions[at - 1]):
            break
    return usable


def _pays_at_once(scene: Scene, caching: Caching, new: StoredSummary, old: StoredSummary | None) -> bool:
    """Whether reading the messages that it replaces, until the cache is cold, costs more than a rewrite."""
    written_at = _written_at(scene, new)
    return caching.pays_to_rewrite(
        written_at,
        rewritten=line_tokens(new.text) + hybrid.fact_room(scene) // 2 + scene.weight(new.covers, written_at),
        removed=min(scene.weight(old.covers if old else 0, new.covers), scene.room),
    )


def _why_early(scene: Scene, caching: Caching) -> str:
    turn = _turn(scene, caching.cold_at)
    when = "is cold at this call" if caching.is_cold else f"was cold at turn {turn:,}"
    return f"The cache {when}, so a cut that would soon be needed was brought forward."


def _why_cut(scene: Scene, choice: Choice) -> str:
    when = "at this call" if choice.made_at == scene.length else f"at turn {_turn(scene, choice.made_at):,}"
    return f"{OUTGROWN} The cut was made {when}, and stays put for as long as the rest fits."


def _turn(scene: Scene, length: int) -> int:
    return max(bisect_right(scene.history.turn_starts, length - 1), 1)
