"""Which rates and factors apply to a call."""

import hashlib
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

from django.db import connection
from django.forms import model_to_dict
from django.utils import timezone

from costs.models import Price
from costs.pricing import catalogue, names
from costs.pricing.bill import Bill
from costs.pricing.rates import CACHE_READ, CACHE_WRITE_1H, CACHE_WRITE_5M, WEB_SEARCH, Rates
from costs.usage import Usage
from ctxkit.money import to_dollars

FAST_MODE_SINCE = {"claude-opus": (4, 8), "claude-fable": (5, 2), "claude-mythos": (5, 2)}
US_PREMIUM_SINCE = (4, 6)
REGIONAL_PREMIUM_SINCE = (4, 5)
_COLUMNS = [field.attname for field in Price._meta.concrete_fields]


class Unpriced(LookupError):
    def __init__(self, model: str) -> None:
        super().__init__(model)
        self.model = model


class PriceList:
    """The operator's prices over the list prices. To price many calls, load it once: it makes no queries."""

    def __init__(self, prices: Iterable[Price] = ()) -> None:
        self._own: dict[str, list[Price]] = {}
        for price in sorted(prices, key=lambda price: price.starts_on, reverse=True):
            self._own.setdefault(price.model.lower(), []).append(price)

    @staticmethod
    def load() -> "PriceList":
        """Every recorded call does this, so it is one plain query, and unchanged rows are not read again."""
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT {', '.join(_COLUMNS)} FROM {Price._meta.db_table}")
            return _from_rows(tuple(cursor.fetchall()))

    @property
    def fingerprint(self) -> str:
        """Changes whenever one of the operator's prices does."""
        rows = sorted(repr(model_to_dict(price)) for prices in self._own.values() for price in prices)
        return hashlib.sha256(repr(rows).encode()).hexdigest()[:16]

    def cost_of(self, model: str, usage: dict[str, Any], at: datetime) -> int | None:
        try:
            return self.bill(model, Usage.read(usage), at).nanos
        except Unpriced:
            return None

    def bill(self, model: str, usage: Usage, at: datetime) -> Bill:
        """Raises `Unpriced` if any part has no price: a part of the cost would pass for the whole."""
        # A price entered for a regional id is that region's price already.
        is_regional = names.parse(model).is_regional and not self._own_price(model.lower(), at)
        bill = Bill()
        for part in usage.parts():
            billed_as = part.model or model
            rates = self.rates(billed_as, at, part.tokens.prompt)
            bill.add_tokens(part, billed_as, rates, _factors(names.parse(billed_as), usage, is_regional))
        if usage.web_searches:
            bill.add_searches(usage.web_searches, model, self.rates(model, at))
        return bill

    def rates(self, model: str, at: datetime, prompt_tokens: int = 0) -> Rates:
        if own := self._own_price(model.lower(), at) or self._own_price(names.parse(model).plain, at):
            return _own_rates(own, prompt_tokens)
        if listed := catalogue.list_rates(model, at, prompt_tokens):
            return listed
        raise Unpriced(model)

    def _own_price(self, name: str, at: datetime) -> Price | None:
        in_force = (price for price in self._own.get(name, []) if price.covers(timezone.localdate(at)))
        return next(in_force, None)


@lru_cache(maxsize=1)
def _from_rows(rows: tuple[tuple[Any, ...], ...]) -> PriceList:
    return PriceList(Price.from_db(connection.alias, _COLUMNS, row) for row in rows)


def cost_of(model: str, usage: dict[str, Any], at: datetime) -> int | None:
    """Nano-dollars, or None for a model with no price."""
    return PriceList.load().cost_of(model, usage, at)


def _factors(name: names.ModelName, usage: Usage, is_regional: bool) -> dict[str, Decimal]:
    factors = {}
    if usage.service_tier == "batch":
        factors["batch"] = Decimal("0.5")
    if usage.speed == "fast" and _has_fast_mode(name):
        factors["fast mode"] = Decimal(2)
    if usage.inference_geo == "us" and name.version >= US_PREMIUM_SINCE:
        factors["US inference"] = Decimal("1.1")
    if is_regional and name.version >= REGIONAL_PREMIUM_SINCE:
        factors["Bedrock regional"] = Decimal("1.1")
    return factors


def _has_fast_mode(name: names.ModelName) -> bool:
    return any(
        name.plain.startswith(family) and name.version >= since for family, since in FAST_MODE_SINCE.items()
    )


def _own_rates(price: Price, prompt_tokens: int) -> Rates:
    is_long = price.long_prompt_tokens is not None and prompt_tokens > price.long_prompt_tokens
    input_factor = price.long_input_percent / Decimal(100) if is_long else 1
    output_factor = price.long_output_percent / Decimal(100) if is_long else 1
    input = to_dollars(price.input_nanos)

    def cache(nanos: int | None, usual_share: Decimal) -> Decimal:
        return (input * usual_share if nanos is None else to_dollars(nanos)) * input_factor

    return Rates(
        input=input * input_factor,
        output=to_dollars(price.output_nanos) * output_factor,
        cache_read=cache(price.cache_read_nanos, CACHE_READ),
        cache_write_5m=cache(price.cache_write_5m_nanos, CACHE_WRITE_5M),
        cache_write_1h=cache(price.cache_write_1h_nanos, CACHE_WRITE_1H),
        web_search=WEB_SEARCH if price.web_search_nanos is None else to_dollars(price.web_search_nanos),
        source=f"your price from {price.starts_on}" + (" for long prompts" if is_long else ""),
    )
