"""The price of a call's cache misses: the money that their cure would save."""

from math import sqrt

from conversations.analysis.causes import Cause, Kind
from conversations.analysis.comparing import Miss
from costs.models import Charge
from costs.pricing import PriceList, Unpriced
from costs.pricing.rates import CACHE_READ, CACHE_WRITE_5M


def wasted_nanos(
    charge: Charge, misses: list[Miss], prices: PriceList, earlier_missed: int, missed_before: list[bool]
) -> list[int | None]:
    """For each miss: what its tokens cost, less what reading them would have, and less what its cure costs.

    `missed_before` says whether each earlier call of the conversation missed, newest first.
    """
    if charge.cost_nanos is None:
        return [None] * len(misses)
    plain = (
        charge.input_nanos + charge.cache_read_nanos + charge.cache_write_nanos + charge.saved_nanos
    ) / charge.prompt_tokens
    read = (
        charge.cache_read_nanos / charge.cache_read_tokens
        if charge.cache_read_tokens
        else plain * _read_share(charge, prices)
    )
    write = charge.cache_write_nanos / (charge.cache_write_tokens or 1)
    written_left, wasted = charge.cache_write_tokens, list[int | None]()
    for miss in misses:
        written = (
            0
            if miss.cause == Cause.NO_MARKER and miss.kind != Kind.PROMPT
            else min(miss.tokens, written_left)
        )
        written_left -= written
        lost = written * write + (miss.tokens - written) * plain - miss.tokens * read
        lost += min(miss.changed, written_left) * max(0, write - plain)
        # Tokens that nobody has written yet would have been written once, at a premium.
        unwritten = max(0, miss.tokens - written - earlier_missed) if miss.cause == Cause.NO_MARKER else 0
        premium = unwritten * plain * float(CACHE_WRITE_5M - 1)
        steps = _cost_of_steps(lost, miss.dropped * read, miss.shortened * (write - read), missed_before)
        wasted.append(max(0, round(lost - premium - steps)))
    return wasted


def _cost_of_steps(miss: float, reading: float, rewriting: float, missed_before: list[bool]) -> float:
    """What a cut still costs once cuts come in steps.

    It takes the costs of the cut's miss, of reading the text that it cut, and of rewriting what earlier cuts
    shortened. Until the first step, each call reads all that was cut so far. After that, a step for every n
    cuts costs miss / n + reading * n / 2 a cut, and the root is the least that this can be. What lies between
    two cuts is rewritten once, whatever n is.
    """
    cuts = 1 + sum(missed_before)
    if cuts > 1:  # The calls between two cuts read it too.
        reading *= 1 + missed_before.index(True)
    between = max(0, rewriting / cuts)
    return min(cuts * reading, between + sqrt(2 * max(0, miss - between) * reading))


def _read_share(charge: Charge, prices: PriceList) -> float:
    try:
        rates = prices.rates(charge.model, charge.created_at, charge.prompt_tokens)
    except Unpriced:  # Its price has been deleted since.
        return float(CACHE_READ)
    return float(rates.cache_read / rates.input) if rates.input else 1
