"""The strategies. To add one, write a function from a `Scene` to a `Plan`, and give it a line here."""

from conversations.context.plan import Strategy
from conversations.context.strategies import auto, hybrid, recall, summary, windows

STRATEGIES = {
    "full": Strategy(windows.full, "Everything."),
    "last_turns": Strategy(windows.last_turns, "The last few turns.", max_turns=10),
    "token_window": Strategy(windows.token_window, "The newest messages that fit.", token_budget=10_000),
    "summary": Strategy(
        summary.plan,
        "Everything while it fits, then a summary and all that it does not cover.",
        token_budget=8_000,
        uses_summary=True,
    ),
    "memory": Strategy(
        windows.memory, "Structured memory and the last few turns.", max_turns=5, uses_memory=True
    ),
    "hybrid": Strategy(
        hybrid.plan,
        "Pinned messages, key facts, memory, summary and recent turns.",
        token_budget=12_000,
        uses_summary=True,
        uses_memory=True,
    ),
    "recall": Strategy(
        recall.plan,
        "As hybrid, with the older messages that bear on the next one, word for word.",
        token_budget=12_000,
        uses_summary=True,
        uses_memory=True,
        recalls=True,
    ),
    "auto": Strategy(
        auto.plan,
        "Everything while it fits, then as hybrid, with cuts and cache entries timed to cost least.",
        token_budget=12_000,
        uses_summary=True,
        uses_memory=True,
        waits_for_a_cut=True,
        cache=True,
        cache_ttl="auto",
    ),
}
