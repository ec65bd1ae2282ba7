"""A bot that follows one candidate through a conversation, with its prompt cache and its background work."""

from datetime import datetime
from typing import Any, NamedTuple

from conversations.context import Content, Context, Settings, build
from conversations.lab.background import BackgroundWork, ModelCall
from conversations.lab.cache import PromptCache, PromptTokens
from conversations.lab.calls import Call
from conversations.lab.markers import markers_of
from conversations.lab.server_edits import ServerEdits


class SentPrompt(NamedTuple):
    context: Context
    prompt: PromptTokens
    compaction: dict[str, Any] | None  # The usage of the API's pass before the reply, if it made one.


class SimulatedBot:
    def __init__(
        self, work: BackgroundWork, settings: Settings, edits: ServerEdits | None, unseen_tokens: int
    ) -> None:
        self._work, self._settings, self._edits, self._unseen = work, settings, edits, unseen_tokens
        self._cache = PromptCache(work.source.model)

    def send(self, upto: int, at: datetime, message: Content | None = None, uncached: int = 0) -> SentPrompt:
        """`uncached` tokens follow the context, in this call alone."""

        def billed(context: Context) -> PromptTokens:
            tokens = context.tokens + self._unseen + uncached
            return self._cache.send(tokens, markers_of(context, self._unseen), at)

        if self._edits:
            context, compaction = self._edits.next_call(upto, message)
        else:
            context, compaction = build(self._work.source, self._settings, upto=upto, message=message), None
        usage = billed(compaction.context).usage(compaction.output_tokens) if compaction else None
        return SentPrompt(context, billed(context), usage)

    def after(self, call: Call) -> list[ModelCall]:
        return [] if self._edits else list(self._work.after(call))
