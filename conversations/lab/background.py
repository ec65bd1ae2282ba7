"""The summaries and memory that a policy would have made as a conversation went on, and the calls for them.

The text comes from the extractive summariser and the memory rules. The calls are sized as Claude's would be.
"""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from typing import NamedTuple
from uuid import UUID

from conversations.context import (
    STRATEGIES,
    History,
    Settings,
    Source,
    StoredMemory,
    StoredSummary,
    count_text,
    masked_text,
    summarise,
    summary_coverage,
    summary_due,
    summary_tokens,
)
from conversations.context.strategies.auto import MOST_WAITING_SUMMARIES
from conversations.context.summary_timing import memory_is_wanted
from conversations.context.tokens import MESSAGE_TOKENS
from conversations.lab.calls import Call
from conversations.models import MemoryItem, Policy
from conversations.summaries import prompts
from conversations.summaries.by_claude import instructions
from conversations.summaries.memory import by_claude, extraction, rules
from conversations.summaries.memory.store import MemoryStore
from conversations.summaries.reading import TAG_TOKENS, Passage

ITEM_MARKUP_TOKENS = 15  # Around an item, in a prompt or in the JSON answer. An empty answer is as long.
MAX_ITEMS = 500  # More than any strategy has room for.


class ModelCall(NamedTuple):
    """One call to the summary model, in tokens before its factor."""

    input_tokens: int
    output_tokens: int


@dataclass(frozen=True)
class Extraction:
    model_calls: list[ModelCall]
    memory: list[StoredMemory]
    calls_from_the_start: list[ModelCall]  # If it were the first, and had all the messages to read.


class BackgroundWork:
    """One candidate's background work. `source` has what that work has made so far, and nothing stored."""

    def __init__(
        self, source: Source, policy: Policy, settings: Settings, extractions: dict[Call, Extraction]
    ) -> None:
        self._summaries: list[StoredSummary] = []
        self._memory: list[StoredMemory] = []
        self.source = replace(source, summaries=self._summaries, memory=self._memory)
        self._policy, self._settings, self._extractions = policy, settings, extractions
        self._has_extracted = False
        self._summarises = STRATEGIES[settings.strategy].uses_summary or policy.always_summarise

    def after(self, call: Call) -> Iterator[ModelCall]:
        """Do what is due once the reply is stored. The next call is the first to gain by it."""
        thresholds = self._policy.summarise_after_tokens, self._policy.summarise_after_messages
        if self._summarises and summary_due(self.source, self._settings, *thresholds, upto=call.reply.stop):
            yield from self._update_summary(summary_coverage(self.source.history, call.reply.stop))
        extracted = self._extractions.get(call)
        if extracted and memory_is_wanted(self.source, self._settings, call.reply.stop):
            self._memory[:] = extracted.memory
            yield from extracted.model_calls if self._has_extracted else extracted.calls_from_the_start
            self._has_extracted = True

    def _update_summary(self, end: int) -> list[ModelCall]:
        history, tokens = self.source.history, summary_tokens(self._settings)
        previous, start, *_ = self._summaries[-1] if self._summaries else StoredSummary("", 0)
        text = summarise(history, start, end, previous, tokens)
        self._summaries[:] = [*self._summaries[-MOST_WAITING_SUMMARIES:], StoredSummary(text, end)]
        fixed = count_text(instructions(self._policy, tokens)) + count_text(previous)
        return _model_calls(history, range(start, end), fixed, count_text(text))


def extractions(history: History, calls: Sequence[Call]) -> dict[Call, Extraction]:
    """The memory after each call that would have set off an extraction. No setting changes this."""
    store, found = _UnsavedStore(), {}
    read = seen = turns = 0
    for call in calls:
        passages = [
            Passage(UUID(int=0), at, history.entries[at].speaker, call.at.date(), masked_text(history, at))
            for at in range(seen, call.reply.stop)
        ]
        seen, turns = call.reply.stop, turns + sum(passage.speaker == "user" for passage in passages)
        rules.extract(store, passages)
        if store.answer_tokens or turns >= prompts.MEMORY_TURNS or seen - read >= extraction.BACKLOG:
            known = sum(store.tokens[item.pk] for item in store.current[-by_claude.ITEMS_SHOWN :])
            answer = ITEM_MARKUP_TOKENS + store.answer_tokens
            model_calls = _model_calls(history, range(read, seen), _memory_prompt_tokens() + known, answer)
            memory = [store.stored[item.pk] for item in store.current[-MAX_ITEMS:]]
            found[call] = Extraction(model_calls, memory, _first_reading(history, seen, answer + known))
            read, turns, store.answer_tokens = seen, 0, 0
    return found


def _first_reading(history: History, end: int, answer: int) -> list[ModelCall]:
    calls = _model_calls(history, range(end), _memory_prompt_tokens(), 0)
    return [call._replace(output_tokens=answer // len(calls)) for call in calls]


def _model_calls(history: History, messages: range, fixed: int, answer: int) -> list[ModelCall]:
    """A call for each chunk of the messages, each with the same `fixed` tokens ahead of its chunk."""
    transcript = history.totals[messages.stop] - history.totals[messages.start]
    transcript += len(messages) * (TAG_TOKENS - MESSAGE_TOKENS)
    chunks = math.ceil(transcript / prompts.CHUNK_TOKENS)
    return [ModelCall(fixed + transcript // chunks, answer) for _ in range(chunks)]


@cache
def _memory_prompt_tokens() -> int:
    return count_text(prompts.MEMORY) + count_text(json.dumps(by_claude.Changes.model_json_schema()))


class _UnsavedStore(MemoryStore):
    """A memory store that starts empty and saves nothing."""

    def __init__(self) -> None:
        self._load([])
        self._numbers = count()
        self.stored: dict[int, StoredMemory] = {}
        self.tokens: dict[int, int] = {}
        self.answer_tokens = 0  # What Claude would have written to make the latest changes.

    def _save_new(self, kind: str, text: str, passage: Passage, topic: str) -> MemoryItem:
        item = MemoryItem(pk=next(self._numbers), kind=kind, text=text, topic=topic)
        self.stored[item.pk] = StoredMemory(kind, text, passage.position)
        self.tokens[item.pk] = count_text(text) + ITEM_MARKUP_TOKENS
        self.answer_tokens += self.tokens[item.pk]
        return item

    def _save_denial(self, sentence: str, passage: Passage) -> None:
        """Only other conversations would read it."""

    def _save_end(self, item: MemoryItem, passage: Passage) -> bool:
        self.answer_tokens += ITEM_MARKUP_TOKENS
        return True
