"""Splits the change in one workload's cost into effects. It reads no database.

A workload is an agent of an app. Its earlier period is turned into its later one a step at a time: the number
of calls, the models that take them, each model's tokens a call, and last the rates. What a step adds is its
effect, so more calls are valued at the old cost of a call, and all else at the new number of calls.
"""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from enum import StrEnum

from costs.pricing.rates import CACHE_READ, CACHE_WRITE_5M
from costs.reports.spend import Sums, added

PROMPT_KINDS = {"input": Decimal(1), "cache_read": CACHE_READ, "cache_write": CACHE_WRITE_5M}
"""Each with its usual rate, as a share of that of plain input."""
KINDS = [*PROMPT_KINDS, "output"]
ZERO = Decimal(0)

ByKind = dict[str, Decimal]


class Effect(StrEnum):
    CALLS = "calls"
    MODELS = "models"
    PROMPT_SIZE = "prompt_size"
    OUTPUT_SIZE = "output_size"
    CACHING = "caching"
    OTHER = "other"


def split(before: Mapping[str, Sums], after: Mapping[str, Sums]) -> dict[Effect, int]:
    """From each period's totals by model, nano-dollars that add up to the difference exactly."""
    old, new = added(before.values()), added(after.values())
    difference, effects = new.cost_nanos - old.cost_nanos, dict.fromkeys(Effect, ZERO)
    if not (old.calls and new.calls):
        return dict.fromkeys(Effect, 0) | {Effect.CALLS: difference}
    growth = Decimal(new.calls) / old.calls
    effects[Effect.CALLS] = old.cost_nanos * (growth - 1)
    old_costs = {model: _old_cost(was, after.get(model), new) for model, was in before.items()}
    effects[Effect.MODELS] = -growth * sum(before[model].calls * cost for model, cost in old_costs.items())
    for model, now in after.items():
        # A model that is new here is taken to have been given the workload's usual calls.
        was = before.get(model)
        old_tokens, rates = _tokens_a_call(was or old), _old_rates(was, now, old)
        moved, grown = _moved_and_grown(old_tokens, _tokens_a_call(now))
        if was:
            old_cost = old_costs[model]
        else:
            old_cost = _cost(old_tokens, rates) + Decimal(old.search_nanos) / old.calls
        effects[Effect.MODELS] += now.calls * old_cost
        effects[Effect.OUTPUT_SIZE] += now.calls * grown.pop("output") * rates["output"]
        effects[Effect.PROMPT_SIZE] += now.calls * _cost(grown, rates)
        effects[Effect.CACHING] += now.calls * _cost(moved, rates) + _lifetime_premium(was, now)
    effects[Effect.OTHER] = difference - sum(effects.values(), ZERO)
    return dict(zip(effects, apportioned(effects.values(), difference), strict=True))


def apportioned(amounts: Iterable[Decimal], total: int) -> list[int]:
    """Whole numbers that add up to `total`. Those that rounding moved furthest make up the difference."""
    exact = list(amounts)
    whole = list(map(round, exact))
    while missing := total - sum(whole):
        step = 1 if missing > 0 else -1
        candidates = [at for at, amount in enumerate(exact) if amount] or [0]
        whole[max(candidates, key=lambda at: step * (exact[at] - whole[at]))] += step
    return whole


def _tokens_a_call(sums: Sums) -> ByKind:
    return {kind: Decimal(getattr(sums, f"{kind}_tokens")) / sums.calls for kind in KINDS}


def _cost(tokens: ByKind, rates: ByKind) -> Decimal:
    return sum((count * rates[kind] for kind, count in tokens.items()), ZERO)


def _moved_and_grown(old: ByKind, new: ByKind) -> tuple[ByKind, ByKind]:
    """Prompt tokens that one kind lost and another gained have moved in or out of the cache.

    The rest is growth, so a longer uncached tail behind the same cached prefix is not lost caching.
    """
    change = {kind: new[kind] - old[kind] for kind in KINDS}
    gained = sum(max(change[kind], ZERO) for kind in PROMPT_KINDS)
    lost = sum(max(-change[kind], ZERO) for kind in PROMPT_KINDS)
    moved = {
        kind: change[kind] * min(gained, lost) / (gained if change[kind] > 0 else lost)
        for kind in PROMPT_KINDS
        if change[kind]
    }
    return moved, {kind: change[kind] - moved.get(kind, ZERO) for kind in KINDS}


def _old_cost(was: Sums, now: Sums | None, workload: Sums) -> Decimal:
    """Of one call. Where that is unknown it is estimated, or gaining a price would seem a dearer model."""
    if priced := was.calls - was.unpriced_calls:
        return Decimal(was.cost_nanos) / priced
    return _cost(_tokens_a_call(was), _old_rates(was, now, workload))


def _old_rates(was: Sums | None, now: Sums | None, workload: Sums) -> ByKind:
    """What a model's tokens cost in the earlier period. A kind that it did not use then is inferred."""
    known = [rates for sums in (was, now) if sums and (rates := _rates(sums))] or [_rates(workload)]
    plain = next((rates["input"] for rates in known if "input" in rates), ZERO)
    result = {"output": next((rates["output"] for rates in known if "output" in rates), ZERO)}
    for kind, usual in PROMPT_KINDS.items():
        shares = (rates[kind] / rates["input"] for rates in known if kind in rates and rates["input"])
        result[kind] = plain * next(shares, usual)
    return result


def _rates(sums: Sums) -> ByKind:
    """Nano-dollars a token. Calls with no price are taken to be of the same size as the others."""
    if not (priced := sums.calls - sums.unpriced_calls):
        return {}
    amounts = {kind: (getattr(sums, f"{kind}_nanos"), getattr(sums, f"{kind}_tokens")) for kind in KINDS}
    uncached = sums.input_nanos + sums.cache_read_nanos + sums.cache_write_nanos + sums.saved_nanos
    amounts["input"] = (uncached, sums.prompt_tokens)
    return {
        kind: Decimal(nanos) * sums.calls / (tokens * priced)
        for kind, (nanos, tokens) in amounts.items()
        if tokens
    }


def _lifetime_premium(was: Sums | None, now: Sums) -> Decimal:
    """What a change between 5-minute and 1-hour cache entries added to the writes."""
    old, new = _rates(was) if was else {}, _rates(now)
    if not all(rates.get("cache_write") and rates["input"] for rates in (old, new)):
        return ZERO
    return now.cache_write_tokens * (new["cache_write"] / new["input"] * old["input"] - old["cache_write"])
