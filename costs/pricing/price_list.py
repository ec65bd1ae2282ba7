"""Which rates and factors apply to a call."""

import hashlib
import operator
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

from django.db import connection
from django.forms import model_to_dict
from django.utils import timezone

from costs.models import Discount, Price
from costs.pricing import catalogue, names
from costs.pricing.bill import FILE_SEARCH, Bill
from costs.pricing.rates import CACHE_READ, CACHE_WRITE_1H, CACHE_WRITE_5M, Rates
from costs.usage import Part, Tokens, Usage
from ctxkit.money import to_dollars

FAST_MODE_SINCE = {"claude-opus": (4, 8), "claude-fable": (5, 2), "claude-mythos": (5, 2)}
US_PREMIUM_SINCE = (4, 6)
REGIONAL_PREMIUM_SINCE = (4, 5)
_COLUMNS = [field.attname for field in Price._meta.concrete_fields]
_DISCOUNT_COLUMNS = [field.attname for field in Discount._meta.concrete_fields]
# A row is a price if its last cell is empty, and otherwise a discount.
_LOAD = (
    f"SELECT {', '.join(_COLUMNS)}, NULL FROM {Price._meta.db_table} UNION ALL "
    f"SELECT {', '.join(name if name in _DISCOUNT_COLUMNS else 'NULL' for name in _COLUMNS)}, basis_points "
    f"FROM {Discount._meta.db_table}"
)
STANDARD_TIERS = ("standard", "default", "auto", "on_demand", "unspecified")
# These bill a prompt that was grounded in a web search once, however many queries it took.
ONE_SEARCH_PER_PROMPT = ("gemini-1", "gemini-2")


class Unpriced(LookupError):
    """`model` is the name that needs a price. A tier or a token type follows it: `gpt-4o (flex)`."""

    def __init__(self, model: str) -> None:
        super().__init__(model)
        self.model = model


class PriceList:
    """The operator's prices over the list prices. To price many calls, load it once: it makes no queries."""

    def __init__(self, prices: Iterable[Price] = (), discounts: Iterable[Discount] = ()) -> None:
        # One model's discount comes before everyone's, and a later one before an earlier.
        self._discounts = sorted(discounts, key=lambda each: (each.model, each.starts_on), reverse=True)
        self._own: dict[str, list[Price]] = {}
        for price in sorted(prices, key=lambda price: price.starts_on, reverse=True):
            self._own.setdefault(price.model.lower(), []).append(price)

    @staticmethod
    def load() -> "PriceList":
        """Every recorded call does this, so it is one plain query, and unchanged rows are not read again."""
        with connection.cursor() as cursor:
            cursor.execute(_LOAD)
            return _from_rows(tuple(cursor.fetchall()))

    @property
    def fingerprint(self) -> str:
        """Changes whenever one of the operator's prices or discounts does."""
        rows = sorted(repr(model_to_dict(price)) for prices in self._own.values() for price in prices)
        rows += [repr(model_to_dict(discount)) for discount in self._discounts]
        return hashlib.sha256(repr(rows).encode()).hexdigest()[:16]

    def cost_of(self, model: str, usage: dict[str, Any], at: datetime) -> int | None:
        try:
            return self.bill(model, Usage.read(usage), at).nanos
        except Unpriced:
            return None

    def bill(self, model: str, usage: Usage, at: datetime) -> Bill:
        """Raises `Unpriced` if any part has no price: a part of the cost would pass for the whole."""
        name = names.parse(model)
        bill = Bill()
        for part in usage.parts():
            billed_as = part.model if part.model and names.parse(part.model).plain != name.plain else model
            # A price entered for a regional id is that region's price already.
            is_regional = name.is_regional and not (billed_as == model and self._own_price(model.lower(), at))
            try:
                self._add_part(bill, part, billed_as, usage, at, is_regional)
            except Unpriced:
                if not part.is_free:
                    raise
        if searches := usage.web_searches:
            searches = 1 if name.plain.startswith(ONE_SEARCH_PER_PROMPT) else searches
            bill.add_searches("reply", searches, model, *self._search_rate(model, at, "web search"))
        if searches := usage.file_searches:
            bill.add_searches(FILE_SEARCH, searches, model, *self._search_rate(model, at, FILE_SEARCH))
        return bill

    def rates(self, model: str, at: datetime, prompt_tokens: int = 0, service_tier: str = "") -> Rates:
        """The rates for text."""
        if own := self._own_price_for(model, at, service_tier):
            return _own_rates(own, prompt_tokens)
        if listed := catalogue.list_rates(model, at, prompt_tokens, service_tier):
            percent = self.discount(model, at)
            return listed.less(percent) if percent else listed
        raise Unpriced(_qualified(model, service_tier))

    def discount(self, model: str, at: datetime) -> Decimal:
        """The percentage off this model's list prices."""
        if self._discounts and names.is_billed_by_anthropic(model):
            day, covering = timezone.localdate(at), ("", names.parse(model).plain)
            for discount in self._discounts:
                if discount.model in covering and discount.covers(day):
                    return discount.percent
        return Decimal(0)

    def _add_part(
        self, bill: Bill, part: Part, model: str, usage: Usage, at: datetime, is_regional: bool
    ) -> None:
        name = names.parse(model)
        tier, factors = _service_tier(name, usage), _factors(name, usage, is_regional)
        if tier == "batch" and (name.is_claude or self._own_price_for(model, at)):
            tier, factors = "", {"batch": Decimal("0.5"), **factors}
        if part.is_free:
            factors = {"refused before any output": Decimal(0)}
        prompt, text, others = part.tokens.prompt, part.tokens, []
        for token_type, counts in (usage.by_token_type or {}).items() if part.name == "reply" else ():
            tokens = Tokens(*map(min, counts.tokens(), text))
            if any(tokens) and not catalogue.is_billed_as_text(model, at, token_type, tokens):
                text = Tokens(*map(operator.sub, text, tokens))
                others.append(Part(token_type, None, tokens))
        bill.add_tokens(part._replace(tokens=text), model, self.rates(model, at, prompt, tier), factors)
        for other in others:
            bill.add_tokens(other, model, self._token_type_rates(other, model, at, prompt, tier), factors)

    def _token_type_rates(self, part: Part, model: str, at: datetime, prompt_tokens: int, tier: str) -> Rates:
        qualifier = ", ".join(filter(None, [tier, part.name]))
        if own := self._own_price_for(model, at, qualifier):
            return _own_rates(own, prompt_tokens)
        if listed := catalogue.token_type_rates(model, at, prompt_tokens, tier, part.name, part.tokens):
            return listed
        raise Unpriced(_qualified(model, qualifier))

    def _search_rate(self, model: str, at: datetime, search: str) -> tuple[Decimal, str]:
        of_files = search == FILE_SEARCH
        own = self._own_price_for(model, at, search) or (None if of_files else self._own_price_for(model, at))
        if own and own.web_search_nanos is not None:
            return to_dollars(own.web_search_nanos), f"your price from {own.starts_on}"
        if (listed := catalogue.search_rate(model, at, of_files=of_files)) is not None:
            return listed, "list price"
        raise Unpriced(_qualified(model, search))

    def _own_price_for(self, model: str, at: datetime, qualifier: str = "") -> Price | None:
        """The operator's price under the most exact spelling of the model that has one."""
        if not self._own or not model:
            return None
        name = names.parse(model)
        spellings = (_qualified(each, qualifier) for each in (model.lower(), name.listed, name.plain))
        return next(filter(None, (self._own_price(each, at) for each in spellings)), None)

    def _own_price(self, name: str, at: datetime) -> Price | None:
        in_force = (price for price in self._own.get(name, []) if price.covers(timezone.localdate(at)))
        return next(in_force, None)


@lru_cache(maxsize=1)
def _from_rows(rows: tuple[tuple[Any, ...], ...]) -> PriceList:
    prices = [Price.from_db(connection.alias, _COLUMNS, row[:-1]) for row in rows if row[-1] is None]
    cells = (dict(zip([*_COLUMNS, "basis_points"], row, strict=True)) for row in rows if row[-1] is not None)
    return PriceList(prices, [Discount(**{name: each[name] for name in _DISCOUNT_COLUMNS}) for each in cells])


def cost_of(model: str, usage: dict[str, Any], at: datetime) -> int | None:
    """Nano-dollars, or None for a model with no price."""
    return PriceList.load().cost_of(model, usage, at)


def _qualified(model: str, qualifier: str) -> str:
    return f"{model} ({qualifier})" if model and qualifier else model


def _service_tier(name: names.ModelName, usage: Usage) -> str:
    """Empty for the standard rates, which Anthropic's own Priority Tier also counts in."""
    tier = (usage.service_tier or "").lower()
    is_standard = tier in STANDARD_TIERS or (name.is_claude and not name.is_bedrock and tier != "batch")
    return "" if is_standard else tier


def _factors(name: names.ModelName, usage: Usage, is_regional: bool) -> dict[str, Decimal]:
    factors = {}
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
        source=f"your price from {price.starts_on}" + (" for long prompts" if is_long else ""),
    )
