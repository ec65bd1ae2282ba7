"""Why a call missed the prompt cache: the causes, their kinds, and the words and the cure for each."""

from enum import StrEnum
from typing import NamedTuple


class Cause(StrEnum):
    SYSTEM = "system_changed"
    TOOLS = "tools_changed"
    MODEL = "model_changed"
    SETTINGS = "settings_changed"
    HISTORY = "history_changed"
    EXPIRED = "expired"
    NO_MARKER = "no_marker"
    UNKNOWN = "unknown"


class Kind(StrEnum):
    """A closer description of a cause."""

    PLAIN = ""
    RELEASE = "release"
    FIRST_USE = "first_use"
    REORDERED = "reordered"
    EDITED = "edited"
    IMAGES = "images"
    SLID = "slid"
    TRIMMED = "trimmed"
    STEPPED = "stepped"
    SERVER = "server"
    LONG_PAUSE = "long_pause"
    HISTORY = "history"
    SHORT_HISTORY = "short_history"
    PROMPT = "prompt"
    OPENING = "opening"
    TOO_EARLY = "too_early"
    LOOKBACK = "lookback"
    IGNORED = "ignored"


# What a release can change.
RELEASED = (Cause.SYSTEM, Cause.TOOLS, Cause.MODEL, Cause.SETTINGS)
# A sound bot has these misses too, so they alone make no finding.
EXPECTED = (Kind.RELEASE, Kind.FIRST_USE, Kind.STEPPED, Kind.SHORT_HISTORY)
# No change to the bot would prevent these, or be worth making.
INCURABLE = (Kind.LONG_PAUSE, *EXPECTED)


class Wording(NamedTuple):
    title: str
    began: str  # It completes "since Tuesday, when …".
    cure: str


_KEEP_THE_START = "A change voids the cache for all that follows it."
_OPENING = Wording(
    "Conversations open with the same long text, which is not cached by itself",
    "the text that its conversations open with began to miss the cache",
    "Move that text into the system prompt, or into a first block of its own, and put `cache_control` on "
    "it. Whatever varies goes after it.",
)
_WORDINGS = {
    (Cause.HISTORY, Kind.OPENING): _OPENING,
    (Cause.NO_MARKER, Kind.OPENING): _OPENING,
    (Cause.SYSTEM, Kind.PLAIN): Wording(
        "The system prompt changes between calls",
        "its prompt began to change between calls",
        "Move the text that changes to the end of the newest user message, after the last cache marker. If "
        "it stays the same throughout a conversation, a system block after the prompt's marker will do. "
        f"{_KEEP_THE_START}",
    ),
    (Cause.TOOLS, Kind.PLAIN): Wording(
        "The list of tools changes between calls",
        "its list of tools began to change between calls",
        "Send the same tools on every call. To offer some only now and then, give them `defer_loading` and "
        "add the tool search tool.",
    ),
    (Cause.TOOLS, Kind.REORDERED): Wording(
        "The tools come in another order on each call",
        "its tools began to swap places",
        "Sort the tools by name, and the keys of their schemas too. Sets and maps often have no fixed order.",
    ),
    (Cause.TOOLS, Kind.EDITED): Wording(
        "A tool's definition changes between calls",
        "a tool's definition began to change between calls",
        "Keep dates, ids and lists of current values out of tool definitions. They come first in the prompt, "
        "so a change there voids the whole cache.",
    ),
    (Cause.MODEL, Kind.PLAIN): Wording(
        "The model changes between calls",
        "it began to switch between models",
        "Keep a conversation on one model: each has a cache of its own. Choose the model once, at its start.",
    ),
    (Cause.SETTINGS, Kind.PLAIN): Wording(
        "A setting changes between calls",
        "its settings began to change between calls",
        "Keep `tool_choice`, thinking and effort the same throughout a conversation. A change to one voids "
        "the cached messages.",
    ),
    (Cause.SETTINGS, Kind.IMAGES): Wording(
        "Images come and go between calls",
        "images began to come and go between its calls",
        "Leave an image in the history once it has been sent. Adding or removing one voids the "
        "cached messages.",
    ),
    (Cause.HISTORY, Kind.PLAIN): Wording(
        "Earlier messages change between calls",
        "it began to rewrite earlier messages",
        f"Send earlier messages exactly as they were sent before, with anything that was added to them. "
        f"{_KEEP_THE_START}",
    ),
    (Cause.HISTORY, Kind.SLID): Wording(
        "The history is cut at a new place on each call",
        "its window of history began to slide on every turn",
        "Cut in steps: drop many turns at once, then none for a while. ctxadmin's context policies do so.",
    ),
    (Cause.HISTORY, Kind.TRIMMED): Wording(
        "Earlier messages are shortened between calls",
        "it began to shorten earlier messages",
        "Shorten in steps: many messages at once, then none for a while. Keep a cache marker where the next "
        "step will begin, since a marker looks back only about 20 blocks.",
    ),
    (Cause.HISTORY, Kind.STEPPED): Wording(
        "The history was cut in one large step",
        "it cut its history",
        "None is needed. A large cut costs one miss, and makes the calls after it cheaper.",
    ),
    (Cause.HISTORY, Kind.SERVER): Wording(
        "The server edits the history",
        "the server began to edit its history",
        "Have `context_management` clear more at a time, with `clear_at_least`, and so less often.",
    ),
    (Cause.EXPIRED, Kind.PLAIN): Wording(
        "Pauses outlast the cache's five minutes",
        "pauses began to outlast its cache entries",
        'Give the markers `"ttl": "1h"`. Writes then cost 2 times the input price instead of 1.25, which '
        "pays if at least two in five of the tokens that are now written are repeats after such a pause.",
    ),
    (Cause.EXPIRED, Kind.LONG_PAUSE): Wording(
        "Conversations resume after more than an hour",
        "conversations began to resume after more than an hour",
        "No cache entry lasts that long. While the cache is cold anyway, cut or summarise the history.",
    ),
    (Cause.NO_MARKER, Kind.PLAIN): Wording(
        "Requests have no cache marker",
        "its requests began to go without cache markers",
        "Put `cache_control` on the system prompt and on the last message, or set the app's gateway mode to "
        "`cache`, which adds them.",
    ),
    (Cause.NO_MARKER, Kind.HISTORY): Wording(
        "No cache marker covers the history",
        "its history began to go without a cache marker",
        "Put `cache_control` on the last message too, or at the top level of the request.",
    ),
    (Cause.NO_MARKER, Kind.SHORT_HISTORY): Wording(
        "No cache marker covers a history that is still short",
        "its history began to go without a cache marker",
        "Little is lost so far. To save that too, put `cache_control` on the last message.",
    ),
    (Cause.NO_MARKER, Kind.PROMPT): Wording(
        "The system prompt has no cache marker of its own",
        "its system prompt began to go without a cache marker",
        "Put `cache_control` on the last block of the system prompt too. A new conversation can only read an "
        "entry that ends before another's messages.",
    ),
    (Cause.NO_MARKER, Kind.TOO_EARLY): Wording(
        "The cache marker covers too few tokens",
        "its cache marker began to cover too few tokens",
        "Put `cache_control` on the last message. The API ignores a marker on less than the model's minimum.",
    ),
    (Cause.UNKNOWN, Kind.PLAIN): Wording(
        "Misses that the requests do not explain",
        "it began to miss the cache for a reason that its requests do not show",
        "Check that all calls use one workspace and one provider, and that no proxy changes them. Send "
        "`diagnostics.previous_message_id`, and the API will name the cause.",
    ),
    (Cause.UNKNOWN, Kind.LOOKBACK): Wording(
        "Too many blocks are added between markers",
        "it began to add more blocks to a call than the cache looks back over",
        "Keep a second marker where the call before ended. A marker looks back only about 20 blocks.",
    ),
    (Cause.UNKNOWN, Kind.IGNORED): Wording(
        "Cache markers have no effect",
        "its cache markers stopped having any effect",
        "Check that no proxy or library strips `cache_control`, and that the provider caches this model.",
    ),
}
_RELEASE = Wording(
    "A release changed the prompt, tools, model or settings",
    "a release changed its requests",
    "None is needed. A release costs one miss for each conversation that is under way.",
)
_FIRST_USE = Wording(
    "A new prompt, or one of several, was not in the cache yet",
    "it began to use another prompt",
    "None is needed. Each prompt is written once, and later conversations read it.",
)


def wording(cause: str, kind: str) -> Wording:
    if kind == Kind.RELEASE:
        return _RELEASE
    if kind == Kind.FIRST_USE:
        return _FIRST_USE
    return _WORDINGS.get((Cause(cause), Kind(kind))) or _WORDINGS[Cause(cause), Kind.PLAIN]
