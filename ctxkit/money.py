"""Money is an integer count of nano-dollars, because SQLite has no decimal type."""

from decimal import ROUND_HALF_EVEN, Decimal


def to_nanos(dollars: Decimal | str | int) -> int:
    return int(Decimal(dollars).scaleb(9).to_integral_value(ROUND_HALF_EVEN))


def to_dollars(nanos: int) -> Decimal:
    return Decimal(nanos).scaleb(-9)


def exact(nanos: int) -> str:
    """The decimal string that the API and exports give: every digit, and no exponent."""
    return f"{to_dollars(nanos).normalize():f}"


def exact_or_none(nanos: int | None) -> str | None:
    return None if nanos is None else exact(nanos)


def display(nanos: int) -> str:
    """Dollars for reading. Small amounts keep two significant digits: $0.0042, never <$0.01."""
    dollars = abs(to_dollars(nanos))
    places = max(2, 1 - dollars.adjusted()) if dollars else 2
    return f"{'−' if nanos < 0 else ''}${dollars:,.{places}f}"


def to_cell(nanos: int | None) -> Decimal | None:
    """Dollars for a CSV file, in which an unknown cost is empty."""
    return None if nanos is None else to_dollars(nanos).normalize()
