"""The CSV file that the Claude Console's cost page exports. Its amounts are dollars."""

from datetime import date, timedelta
from decimal import Decimal
from typing import IO

from costs.invoice.billed import MAX_DOLLARS, Bill, line_name
from costs.models import InvoiceDay
from ctxkit import inputs, money
from ctxkit.errors import Refused
from ctxkit.tables import Row, Table

YEARS = range(2020, 2200)
MAX_DAYS = 1830
COLUMNS = {
    "usage_date_utc": ["usage_date", "date_utc", "date", "day"],
    "model": ["model_version", "model_name"],
    "cost_usd": ["cost", "amount_usd"],
    "list_price_usd": [],
    "cost_type": [],
    "usage_type": [],
    "token_type": [],
    "workspace": [],
    "api_key": [],
}
_TOOLS = ("web search", "code execution")


def read(file: IO[bytes]) -> Bill:
    """One row that cannot be read refuses the file, since a part would pass for the day's bill."""
    try:
        table = Table(
            file,
            COLUMNS,
            required=["usage_date_utc", "model", "cost_usd"],
            dates=["usage_date_utc"],
            amounts=["cost_usd", "list_price_usd"],
            max_bytes=inputs.MAX_BODY_BYTES,
        )
    except Refused as error:
        hint = " It should be the export of the Console's Cost page; that of Usage has only tokens."
        raise Refused(f"{error}{hint if 'no column' in str(error) else ''}") from None
    bill = Bill(InvoiceDay.Source.EXPORT)
    for row in table.rows:
        if (cost := _dollars(table, row, "cost_usd")) is None:
            raise Refused(f"Line {row.line} has no cost.")
        listed, cells = _dollars(table, row, "list_price_usd"), row.cells
        key, workspace = cells.get("api_key", "")[:100], cells.get("workspace", "")[:100]
        bill.add(
            _day(table, row),
            line_name(cells["model"], _cost_type(row)),
            money.to_nanos(cost),
            listed=None if listed is None else money.to_nanos(listed),
            key=f"{key} ({workspace})" if key and workspace else key,
            is_rounded=cost == round(cost, 2),
        )
    if not bill.days:
        raise Refused("The file has a header and no rows.")
    first, last = min(bill.days), max(bill.days)
    if (count := (last - first).days + 1) > MAX_DAYS:
        raise Refused(f"The file runs from {first} to {last}; the limit is {MAX_DAYS:,} days.")
    bill.skipped_days = {first + timedelta(days=offset) for offset in range(count)} - bill.days
    return bill


def _day(table: Table, row: Row) -> date:
    if (day := table.day(row, "usage_date_utc")) is None:
        raise Refused(f"Line {row.line} has no date.")
    if day.year not in YEARS:
        raise row.refused("usage_date_utc", f"is in the year {day.year}.")
    return day


def _dollars(table: Table, row: Row, field: str) -> Decimal | None:
    if (dollars := table.amount(row, field)) and abs(dollars) > MAX_DOLLARS:
        raise row.refused(field, f"is over the limit of ${MAX_DOLLARS:,}.")
    return dollars


def _cost_type(row: Row) -> str:
    """A file with no such column may name a tool in one of the others."""
    others = " ".join(row.cells.get(field, "") for field in ("usage_type", "token_type")).lower()
    return row.cells.get("cost_type") or next(
        (tool for tool in _TOOLS if tool in others.replace("_", " ")), ""
    )
