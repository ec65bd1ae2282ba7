"""Times and counts, as people and spreadsheets write them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal

from dateutil import parser

from conversations.formats.files.base import DateOrder
from ctxkit.errors import Refused

_NO_VALUE = ("", "-", "–", "—", "n/a", "na", "#n/a", "nan", "none", "null")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([,.'’\s])\d{3})(?:\1\d{3})*")
_SCIENTIFIC = re.compile(r"\d(?:[.,]\d{1,17})?[eE]\+?0?\d")
_DAY_AND_MONTH = re.compile(r"(?<![\d./:-])(\d{1,2})[./-](\d{1,2})[./-](?:\d{4}|\d{2})(?!\d)")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001 (a spreadsheet's times are local)


class AmbiguousDate(Refused):
    pass


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in _NO_VALUE)


def read_count(name: str, value: object) -> int | None:
    """A count is whole, so a mark before three digits can only be a thousands separator."""
    if is_blank(value):
        return None
    digits = re.sub(r"[.,]0{1,2}$", "", str(value).strip())
    if _SCIENTIFIC.fullmatch(digits):
        digits = f"{Decimal(digits.replace(',', '.')).normalize():f}"
    elif _GROUPED.fullmatch(digits):
        digits = re.sub(r"\D", "", digits)
    if not re.fullmatch(r"\d{1,18}", digits):
        raise Refused(f"{name}: {str(value)[:40]!r} is not a whole number.")
    return int(digits)


def read_time(value: object, order: DateOrder) -> datetime | None:
    """The result has no zone if the text names none."""
    if is_blank(value):
        return None
    text = str(value).strip()
    try:
        if re.fullmatch(r"(\d{5}|\d{9,10}|\d{12,13})([.,]\d+)?", text):
            return _from_number(float(text.replace(",", ".")))
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        return _from_words(text, order)
    except (ValueError, ArithmeticError):
        raise Refused(f"created_at: {text[:40]!r} is not a time like 2026-03-31T14:05:00Z.") from None


def _from_number(number: float) -> datetime:
    if number < 1e5:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    return datetime.fromtimestamp(number if number < 1e11 else number / 1000, UTC)


def _from_words(text: str, order: DateOrder) -> datetime:
    spaced = re.sub("[年月]", "-", text[:100]).replace("日", " ")
    # dateutil would read GMT+2 as POSIX does, two hours behind. People mean ahead.
    spaced = re.sub(r"(?:GMT|UTC)(?=[+-])", "", spaced)
    numeric = _DAY_AND_MONTH.search(spaced)
    # dateutil fills in what is missing. Two different fillers show whether anything was.
    first, second = (
        parser.parse(spaced, default=filler, dayfirst=bool(numeric) and order == "day-first", tzinfos=_zone)
        for filler in (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001
    )
    if first != second:
        raise ValueError("The date is incomplete")
    if numeric and not order and first.day <= 12 and first.day != first.month:
        raise AmbiguousDate(
            f"{text[:40]!r} could be day first or month first. Say which (--date-order), and import it again."
        )
    return first


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is None:
        if name:
            raise ValueError("An abbreviation such as CST stands for several zones")
        return None
    return timezone(timedelta(seconds=offset))
