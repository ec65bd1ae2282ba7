"""A call's cost, itemised."""

import math
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple, Self

from costs.pricing.rates import Rates
from costs.usage import Part, Tokens

KINDS = {
    "input": "Input",
    "output": "Output",
    "cache_read": "Cache reads",
    "cache_write_5m": "Cache writes, 5 minutes",
    "cache_write_1h": "Cache writes, 1 hour",
    "web_search": "Web searches",
}
FILE_SEARCH = "file search"


class LineItem(NamedTuple):
    """Charges keep their lines as JSON lists, so a new field goes last and has a default."""

    part: str
    model: str
    kind: str
    quantity: int
    rate: Decimal
    factors: dict[str, Decimal]
    source: str
    nanos: int

    @classmethod
    def load(cls, stored: list[Any]) -> Self:
        line = cls(*stored)
        factors = {reason: Decimal(factor) for reason, factor in line.factors.items()}
        return line._replace(rate=Decimal(line.rate), factors=factors)

    @property
    def label(self) -> str:
        return "Searches" if self.part == FILE_SEARCH else KINDS[self.kind]


@dataclass
class Bill:
    """Each line is rounded to a nano-dollar, so the lines add up to the total exactly."""

    lines: list[LineItem] = field(default_factory=list)
    saved_nanos: int = 0
    """What the cached tokens would have cost as plain input, less what they did cost."""

    @property
    def nanos(self) -> int:
        return sum(line.nanos for line in self.lines)

    def nanos_for(self, *kinds: str) -> int:
        return sum(line.nanos for line in self.lines if line.kind in kinds)

    def add_tokens(self, part: Part, model: str, rates: Rates, factors: dict[str, Decimal]) -> None:
        scale = math.prod(factors.values(), start=Decimal(1000))  # From dollars a million to nanos each.
        for kind, quantity in zip(Tokens._fields, part.tokens, strict=True):
            if not quantity:
                continue
            rate: Decimal = getattr(rates, kind)
            nanos = round(quantity * rate * scale)
            self.lines.append(LineItem(part.name, model, kind, quantity, rate, factors, rates.source, nanos))
            if kind.startswith("cache"):
                self.saved_nanos += round(quantity * rates.input * scale) - nanos

    def add_searches(self, part: str, searches: int, model: str, rate: Decimal, source: str) -> None:
        nanos = round(searches * rate * 1_000_000)  # The rate is in dollars a thousand.
        self.lines.append(LineItem(part, model, "web_search", searches, rate, {}, source, nanos))
