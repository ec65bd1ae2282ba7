"""List prices: those of genai-prices, and the few that it lacks."""

from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import (
    ClauseEquals,
    ConditionalPrice,
    ModelInfo,
    ModelPrice,
    StartDateConstraint,
    TieredPrices,
)

from costs.pricing import names
from costs.pricing.rates import CACHE_WRITE_1H, CACHE_WRITE_5M, WEB_SEARCH, Rates


def _price(input: int, output: int, cache_read: str, since: date | None = None) -> ConditionalPrice:
    return ConditionalPrice(
        StartDateConstraint(since) if since else None,
        prices=ModelPrice(
            input_mtok=Decimal(input),
            output_mtok=Decimal(output),
            cache_read_mtok=Decimal(cache_read),
            cache_write_mtok=input * CACHE_WRITE_5M,
            cache_write_1h_mtok=input * CACHE_WRITE_1H,
        ),
    )


ADDITIONS = {
    name: ModelInfo(name, ClauseEquals(name), context_window=1_000_000, prices=prices)
    for name, prices in {
        "claude-mythos-5": [_price(10, 50, "1")],
        "claude-mythos-5-1": [_price(10, 50, "0.25")],
        "claude-opus-5-6": [_price(4, 20, "0.2")],
        "claude-sonnet-5-5": [_price(2, 10, "0.2"), _price(2, 10, "0.1", since=date(2026, 10, 7))],
        "claude-sonnet-5-6": [_price(2, 10, "0.1")],
    }.items()
}


def list_rates(model: str, at: datetime, prompt_tokens: int) -> Rates | None:
    entry = _find(model)
    if entry is None or not entry.prices:
        return None
    prices = entry.get_prices(at)
    input = _tier(prices.input_mtok, prompt_tokens)
    output = _tier(prices.output_mtok, prompt_tokens)
    if input is None or output is None:
        return None
    write = _tier(prices.cache_write_mtok, prompt_tokens) or input
    return Rates(
        input=input,
        output=output,
        cache_read=_tier(prices.cache_read_mtok, prompt_tokens) or input,
        cache_write_5m=write,
        cache_write_1h=_tier(prices.cache_write_1h_mtok, prompt_tokens) or write,
        web_search=WEB_SEARCH,
        source="list price" if input == _tier(prices.input_mtok, 0) else "list price for long prompts",
    )


def context_window(model: str) -> int | None:
    if model.lower().endswith("[1m]"):
        return 1_000_000
    entry = _find(model)
    return entry.context_window if entry else None


@lru_cache(maxsize=1024)
def _find(model: str) -> ModelInfo | None:
    name = names.parse(model)
    if name.plain in ADDITIONS:
        return ADDITIONS[name.plain]
    try:
        _, entry = get_snapshot().find_provider_model(name.plain, None, None, None)
    except LookupError:
        return None
    # The library matches by prefix, which would price a future Opus 4.10 as Opus 4.1.
    return entry if names.parse(entry.id).version == name.version else None


def _tier(price: Decimal | TieredPrices | None, prompt_tokens: int) -> Decimal | None:
    if not isinstance(price, TieredPrices):
        return price
    reached = [tier.price for tier in price.tiers if prompt_tokens > tier.start]
    return reached[-1] if reached else price.base
