"""List prices: those of genai-prices, and the few that it lacks."""

import re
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
from costs.usage import Tokens

# A name that has one of these words is another model than a listed one that lacks it.
_VARIANTS = frozenset({"lite", "mini", "nano", "image", "tts"})
_WORD = re.compile(r"[a-z]+")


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


def list_rates(model: str, at: datetime, prompt_tokens: int, service_tier: str = "") -> Rates | None:
    """The rates for text."""
    prices = _prices(model, at, service_tier)
    if prices is None:
        return None
    input = _rate(prompt_tokens, prices.input_mtok)
    output = _rate(prompt_tokens, prices.output_mtok, Decimal(0) if "embed" in model.lower() else None)
    if input is None or output is None:
        return None

    def cache(*listed: Decimal | TieredPrices | None) -> Decimal:
        return _rate(prompt_tokens, *listed, input) or Decimal(0)

    source = f"{service_tier} list price".strip()
    return Rates(
        input=input,
        output=output,
        cache_read=cache(prices.cache_read_mtok),
        cache_write_5m=cache(prices.cache_write_mtok),
        cache_write_1h=cache(prices.cache_write_1h_mtok, prices.cache_write_mtok),
        source=source if input == _rate(0, prices.input_mtok) else f"{source} for long prompts",
    )


def is_billed_as_text(model: str, at: datetime, token_type: str, tokens: Tokens) -> bool:
    """Whether these audio, image or other tokens have no rate of their own."""
    if not _may_cost_as_text(model, token_type) or (tokens.output and "tts" not in model.lower()):
        return False
    prices = _prices(model, at)
    return prices is None or getattr(prices, f"input_{token_type}_mtok", None) is None


def token_type_rates(
    model: str, at: datetime, prompt_tokens: int, service_tier: str, token_type: str, tokens: Tokens
) -> Rates | None:
    """The rates for audio, image or other tokens. None unless each kind in `tokens` has one."""
    prices, text = _prices(model, at, service_tier), list_rates(model, at, prompt_tokens, service_tier)
    if prices is None or text is None:
        return None
    input, output, read = (
        _rate(prompt_tokens, getattr(prices, name.format(token_type), None))
        for name in ("input_{}_mtok", "output_{}_mtok", "cache_{}_read_mtok")
    )
    if input is None and _may_cost_as_text(model, token_type):
        input, read = text.input, text.cache_read
    rates = (input, output, read, None, None)
    if any(count and rate is None for count, rate in zip(tokens, rates, strict=True)):
        return None
    unused = Decimal(0)
    return text._replace(input=input or unused, output=output or unused, cache_read=read or unused)


def search_rate(model: str, at: datetime, *, of_files: bool) -> Decimal | None:
    """Dollars per thousand searches."""
    prices = _prices(model, at)
    if of_files:
        return _rate(0, prices.storage_searches_kcount) if prices else None
    if prices is None or names.parse(model).is_claude:
        return WEB_SEARCH
    return _rate(0, prices.web_searches_kcount)


def context_window(model: str) -> int | None:
    if model.lower().endswith("[1m]"):
        return 1_000_000
    entry = _find(model)
    return entry.context_window if entry else None


def _prices(model: str, at: datetime, service_tier: str = "") -> ModelPrice | None:
    entry = _find(model)
    if entry is None or not entry.prices:
        return None
    context = None
    if service_tier:
        context = {"processing" if service_tier == "batch" else "service_tier": service_tier}
        variants = (each for each in entry.price_variants or [] if each.when == context)
        # For a tier that it does not know, the library gives the standard rates.
        if not any(each.constraint is None or each.constraint.active(at) for each in variants):
            return None
    prices = entry.get_prices(at, context)
    has_fee_per_call = vars(prices).get("requests_kcount") or "-search-" in model.lower()
    return None if has_fee_per_call else prices


@lru_cache(maxsize=1024)
def _find(model: str) -> ModelInfo | None:
    name = names.parse(model)
    if name.plain in ADDITIONS:
        return ADDITIONS[name.plain]
    try:
        _, entry = get_snapshot().find_provider_model(name.listed, None, name.provider, None)
    except LookupError:
        return None
    # The library matches by prefix, which would price a future Opus 4.10 as Opus 4.1.
    variants = _VARIANTS.intersection(_WORD.findall(name.listed.partition(":")[0]))
    is_same = names.parse(entry.id).version == name.version and variants <= {*_WORD.findall(entry.id)}
    return entry if is_same else None


def _may_cost_as_text(model: str, token_type: str) -> bool:
    """Where the list has no input rate for a token type, is that because it is the same as for text?"""
    return token_type in ("image", "video") or (token_type == "audio" and "gemini" in model.lower())


def _rate(prompt_tokens: int, *prices: Decimal | TieredPrices | None) -> Decimal | None:
    """The first of these prices that is given, for a prompt of this size."""
    price = next((each for each in prices if each is not None), None)
    if not isinstance(price, TieredPrices):
        return price
    reached = [tier.price for tier in price.tiers if prompt_tokens > tier.start]
    return reached[-1] if reached else price.base
