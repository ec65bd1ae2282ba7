"""What the prompts of a conversation's latest calls cost, with its stored summaries and memory."""

import math
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

from django.utils import timezone

from conversations.context import STRATEGIES, Content, Context, Settings, Source, build
from conversations.context.history import starts_reply
from conversations.context.strategies.auto import MOST_EARLY_SHARE
from conversations.lab.advice import LEAST_SAVING
from conversations.lab.cache import PromptCache
from conversations.lab.markers import markers_of
from costs.pricing import PriceList, context_window

CALLS_COMPARED = 30
BUDGET_STEP = 1000


@dataclass(frozen=True)
class LargerBudget:
    """The cost of the latest calls' prompts, under the budget that cuts them and under one that does not."""

    calls: int
    nanos: int
    tokens: int
    its_nanos: int


def cost_of_turn(
    source: Source, settings: Settings, *, upto: int | None = None, message: Content | None = None
) -> int | None:
    """Nano-dollars for the prompt that `build` gives for these arguments. None: the model has no price.

    The cache is as the call before left it, since each call renews all that the next could read. A `message`
    is taken to follow at once. The reply is left out: it costs the same under every strategy.
    """
    return _costs(source, settings, upto, message, calls=1)[0]


def budget_for(tokens: int) -> int:
    """A round budget under which a prompt of that size is not cut, not even early."""
    return math.ceil(tokens / (1 - MOST_EARLY_SHARE) / BUDGET_STEP) * BUDGET_STEP


def cheaper_budget(source: Source, context: Context) -> LargerBudget | None:
    """A budget that holds the whole history, if the calls up to that context would have cost less with it."""
    settings, upto = context.settings, context.upto
    is_cut_by_budget = context.is_truncated and STRATEGIES[settings.strategy].token_budget
    if not (is_cut_by_budget and settings.cache) or settings.user_memory:
        return None
    message = context.scene.message.content if context.scene.message else None
    tokens = budget_for(build(source, Settings("full"), upto=upto, message=message).tokens)
    if not (settings.token_budget or 0) < tokens <= (context_window(source.model) or 0):
        return None
    cut, whole = (
        _costs(source, each, upto, message, CALLS_COMPARED)
        for each in (settings, replace(settings, token_budget=tokens))
    )
    if None in cut or None in whole:
        return None
    found = LargerBudget(len(cut), sum(filter(None, cut)), tokens, sum(filter(None, whole)))
    return found if found.its_nanos <= found.nanos * (1 - LEAST_SAVING) else None


def _costs(
    source: Source, settings: Settings, upto: int | None, message: Content | None, calls: int
) -> list[int | None]:
    """Of that call and those just before it. One more before them fills the cache."""
    entries, last = source.history.entries, build(source, settings, upto=upto, message=message)
    stored = last.scene.stored

    def time_of_call(upto: int) -> datetime:
        return (entries[upto - 1].created_at if upto else None) or timezone.now()

    replies = (start for start in reversed(range(stored)) if starts_reply(entries, start))
    earlier = sorted(islice(replies, calls))
    contexts = [*(build(source, settings, upto=start) for start in earlier), last]
    times = [*map(time_of_call, earlier), time_of_call(stored)]
    if message is not None and earlier:
        times[-1] = times[-2]
    cache, prices = PromptCache(source.model), PriceList.load()
    usages = [
        cache.send(context.tokens, markers_of(context), at).usage(output_tokens=0)
        for context, at in zip(contexts, times, strict=True)
    ]
    return [prices.cost_of(source.model, *each) for each in list(zip(usages, times, strict=True))[-calls:]]
