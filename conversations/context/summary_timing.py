"""When a summary is due, how many messages it covers and how long it should be."""

from conversations.context.building import with_defaults
from conversations.context.history import History
from conversations.context.plan import RECENT_TURNS, summary_size
from conversations.context.scene import Cut, Scene
from conversations.context.source import Settings, Source
from conversations.context.strategies import STRATEGIES

NEARLY_FULL = 0.75
MIN_TOKENS_TO_SUMMARISE = 200  # Tokens
USUAL_BUDGET = 8000


def summary_coverage(history: History, upto: int | None = None) -> int:
    """How many leading messages a new summary covers: all but the recent turns."""
    return Scene(Source(history, ""), Settings(), len(history) if upto is None else upto).turn_start(
        RECENT_TURNS
    )


def summary_tokens(settings: Settings) -> int:
    return summary_size(with_defaults(settings).token_budget or USUAL_BUDGET)


def memory_is_wanted(source: Source, settings: Settings, upto: int | None = None) -> bool:
    """Whether contexts have a use for memory yet, so that it is worth paying a model to extract it."""
    strategy = STRATEGIES[settings.strategy]
    if settings.user_memory or not strategy.waits_for_a_cut:
        return strategy.uses_memory or settings.user_memory
    scene = Scene(source, with_defaults(settings), len(source.history) if upto is None else upto)
    return scene.size(Cut(scene.first)) > scene.room


def summary_due(
    source: Source,
    settings: Settings,
    after_tokens: int | None,
    after_messages: int | None,
    upto: int | None = None,
) -> bool:
    """The thresholds count old messages that no summary covers, so a new summary resets them."""
    settings = with_defaults(settings)
    scene = Scene(source, settings, len(source.history) if upto is None else upto)
    covered, recent_from = scene.summary.covers if scene.summary else 0, scene.turn_start(RECENT_TURNS)
    old = scene.weight(covered, recent_from)
    if after_messages and recent_from - covered >= after_messages:
        return True
    if after_tokens:
        return old * source.factor >= after_tokens
    room = scene.room if settings.token_budget else USUAL_BUDGET
    is_full = scene.full_size > room and scene.weight(covered, scene.length) > room * NEARLY_FULL
    return is_full and old >= max(MIN_TOKENS_TO_SUMMARISE, room // 4)
