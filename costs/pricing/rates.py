from decimal import Decimal
from typing import NamedTuple

WEB_SEARCH = Decimal(10)  # Anthropic's dollars per thousand.
CACHE_READ = Decimal("0.1")
CACHE_WRITE_5M = Decimal("1.25")
CACHE_WRITE_1H = Decimal(2)


class Rates(NamedTuple):
    """Dollars per million tokens, for a prompt of a given size on a given date."""

    input: Decimal
    output: Decimal
    cache_read: Decimal
    cache_write_5m: Decimal
    cache_write_1h: Decimal
    source: str

    def less(self, percent: Decimal) -> "Rates":
        input, output, read, write_5m, write_1h = (rate * (100 - percent) / 100 for rate in self[:-1])
        return Rates(input, output, read, write_5m, write_1h, f"{self.source} less {percent:f}%")
