"""The operator's prices as a CSV file: writing them out, and reading many in with a preview."""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from typing import IO

from django.db import transaction
from django.forms import model_to_dict
from django.utils import timezone

from costs.forms.prices import PriceForm
from costs.models import Price
from costs.pricing import PriceList, Unpriced, names
from costs.pricing.rates import Rates
from costs.reports import spellings
from ctxkit import money
from ctxkit.errors import Refused
from ctxkit.tables import Row, Table

MAX_BYTES = 500_000
MAX_ROWS = 1000
RATES = ["input", "output", "cache_read", "cache_write_5m", "cache_write_1h", "web_search"]
DATES = ["starts_on", "ends_on"]
COUNTS = ["long_prompt_tokens", "long_input_percent", "long_output_percent"]
_OTHER_NAMES = {
    "cache_write_5m": ["cache_write", "cache_write_5_minutes"],
    "cache_write_1h": ["cache_write_1_hour"],
}
_UNITS = ["", "_usd", "_price", "_per_million", "_per_mtok", "_mtok", "_usd_per_million"]
COLUMNS: dict[str, list[str]] = {
    "model": ["model_name", "model_id"],
    "starts_on": ["from", "start", "start_date"],
    "ends_on": ["to", "end", "end_date"],
    **{
        rate: [name + unit for name in (rate, *_OTHER_NAMES.get(rate, [])) for unit in _UNITS]
        for rate in RATES
    },
    **{name: [] for name in COUNTS},
}


@dataclass
class Entry:
    """One row: the price that it would save, and what that replaces."""

    line: int
    price: Price
    stored: Price | None
    """The price of the same model and first day."""
    rates_now: Rates | None
    warnings: list[str]

    @property
    def rates(self) -> list[tuple[Decimal | None, Decimal]]:
        """Each rate for tokens on the price's first day, without it and with it."""
        new = PriceList([self.price]).rates(self.price.model, _noon(self.price.starts_on))
        return list(zip(self.rates_now[:-1] if self.rates_now else repeat(None), new[:-1], strict=False))

    @property
    def is_change(self) -> bool:
        return self.stored is None or model_to_dict(self.stored) != model_to_dict(self.price)


@dataclass
class Preview:
    fingerprint: str
    unread_columns: list[str]
    entries: list[Entry] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def changes(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.is_change]

    @property
    def has_warnings(self) -> bool:
        return any(entry.warnings for entry in self.entries)

    @cached_property
    def unknown_models(self) -> list[str]:
        """Those with no price yet that no call has had either, which may be misspelt."""
        called = {names.parse(model).plain for model in spellings.in_use()}
        new = {entry.price.model for entry in self.entries if entry.rates_now is None}
        return sorted(model for model in new if names.parse(model.partition(" (")[0]).plain not in called)

    def save(self) -> list[Price]:
        """Save every change or none. It returns the prices as they were and as they are."""
        with transaction.atomic():
            for entry in (changes := self.changes):
                entry.price.save()
        return [price for entry in changes for price in (entry.price, entry.stored) if price]


def rows() -> Iterator[Sequence[object]]:
    yield list(COLUMNS)
    for price in Price.objects.order_by("model", "starts_on"):
        rates = (money.to_cell(getattr(price, f"{rate}_nanos")) for rate in RATES)
        yield [
            price.model,
            price.starts_on,
            price.ends_on,
            *rates,
            *(getattr(price, name) for name in COUNTS),
        ]


def preview(file: IO[bytes]) -> Preview:
    """Nothing is saved. A row with no first day starts today. A column that the file lacks is kept."""
    table = Table(
        file, COLUMNS, required=["model", "input", "output"], dates=DATES, amounts=RATES, max_bytes=MAX_BYTES
    )
    if not 0 < len(table.rows) <= MAX_ROWS:
        raise Refused(f"The file has {len(table.rows):,} rows; it needs from 1 to {MAX_ROWS:,}.")
    prices = PriceList.load()
    result, lines = Preview(prices.fingerprint, table.unread), dict[tuple[str, date], int]()
    stored = {(price.model.lower(), price.starts_on): price for price in Price.objects.all()}
    for row in table.rows:
        try:
            entry = _entry(table, row, stored, prices)
        except Refused as error:
            result.problems.append(str(error))
            continue
        if (earlier := lines.setdefault((entry.price.model, entry.price.starts_on), row.line)) != row.line:
            result.problems.append(f"Line {row.line}: line {earlier} has the same model and first day.")
        result.entries.append(entry)
    return result


def _entry(table: Table, row: Row, stored: dict[tuple[str, date], Price], prices: PriceList) -> Entry:
    model, starts_on = names.typed(row.cells["model"]), table.day(row, "starts_on") or timezone.localdate()
    old = stored.get((model, starts_on))
    price = copy(old) if old else Price()
    blank = PriceForm(instance=price)
    data = {name: blank[name].value() for name in PriceForm.Meta.fields}
    data |= {f"{rate}_nanos": _text(table, row, rate) for rate in RATES if rate in row.cells}
    data |= {name: _count(row, name) or getattr(Price(), name) for name in COUNTS if name in row.cells}
    if "ends_on" in row.cells:
        data["ends_on"] = table.day(row, "ends_on")
    form = PriceForm(data | {"model": model, "starts_on": starts_on, "confirmed": True}, instance=price)
    if not form.is_valid():
        name, errors = next(iter(form.errors.items()))
        raise Refused(f"Line {row.line}: {name.removesuffix('_nanos')}: {errors[0]}")
    try:
        rates = prices.rates(model, _noon(starts_on))
    except Unpriced:
        rates = None
    return Entry(
        row.line, price, old, rates, [f"{form[name].label}: {text}" for name, text in form.warnings.items()]
    )


def _noon(day: date) -> datetime:
    return timezone.make_aware(datetime.combine(day, time(12)))


def _text(table: Table, row: Row, rate: str) -> str:
    amount = table.amount(row, rate)
    return "" if amount is None else f"{amount.normalize():f}"


def _count(row: Row, name: str) -> str:
    """A count is whole, so a mark before three digits can only be a thousands separator."""
    return re.sub(r"[,. '](?=\d{3}(?!\d))| *%$", "", row.cells[name])
