"""Small CSV files of dates and amounts, as programs export them and as spreadsheets save them again."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import islice
from typing import IO, TYPE_CHECKING

from dateutil import parser

from ctxkit import inputs
from ctxkit.errors import Refused

if TYPE_CHECKING:
    from _csv import Reader

DELIMITERS = ",;\t|"
HEADER_WITHIN = 30
BLANKS = {"", "-", "--", "–", "—", "n/a", "na", "#n/a", "null", "none", "nan", r"\n"}
TOTALS = {"total", "totals", "subtotal", "sum", "grand_total"}
DOLLARS = {"", "usd", "$", "us$"}

_DAY_AND_MONTH = re.compile(r"(\d{1,2})[./-](\d{1,2})[./-](?:\d{4}|\d{2})(?!\d)")
_EITHER_MARK = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_NUMBERS = {
    mark: re.compile(
        rf"-?(?:[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}}|\d*)(?:[{mark}]\d*)?(?:e[+-]?\d\d?)?"
    )
    for mark, group in {".": "[, ']", ",": "[. ']"}.items()
}
_SENTENCE = re.compile(r"[^\d ]+ \D+")
_SPREADSHEET_EPOCH = date(1899, 12, 30)


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]
    """By field, for the columns that the file has. A placeholder such as `--` is empty."""

    def refused(self, field: str, problem: str) -> Refused:
        return Refused(
            f"Line {self.line}: the {field.replace('_', ' ')} {self.cells[field][:40]!r} {problem}"
        )


class Table:
    """The whole file decides what 01/02/2026 and 1,234 mean. Where it cannot, they are refused."""

    def __init__(
        self,
        file: IO[bytes],
        columns: Mapping[str, Collection[str]],
        *,
        required: Collection[str],
        dates: Collection[str],
        amounts: Collection[str],
        max_bytes: int,
    ) -> None:
        """`columns` gives the headings that each field may have besides its own name, in snake case."""
        if len(data := file.read(max_bytes + 1)) > max_bytes:
            raise Refused(f"The file is larger than the limit of {max_bytes:,} bytes.")
        text = data.decode("utf-8-sig", errors="replace")
        if not text.strip():
            raise Refused("The file is empty.")
        fields = {heading: field for field, others in columns.items() for heading in (field, *others)}
        fields["currency"] = "currency"
        line, self._delimiter, header = _find_header(text, fields, required)
        self.fields = [fields.get(_heading(cell), "") for cell in header]
        if twice := next((field for field in self.fields if field and self.fields.count(field) > 1), None):
            raise Refused(f"Line {line}: two columns give the {twice.replace('_', ' ')}. Keep one.")
        self.unread = [
            cell.strip()
            for cell, field in zip(header, self.fields, strict=True)
            if not field and cell.strip()
        ]
        self._required = [self.fields.index(field) for field in required]
        self.rows = list(self._rows(text, line, header))
        self._refuse_other_currencies(line, header)
        numeric = filter(None, map(_DAY_AND_MONTH.match, self._cells(dates)))
        self._is_day_first = {int(each[1]) > 12 for each in numeric if max(int(each[1]), int(each[2])) > 12}
        readings = (_marks(_bare_number(cell)) for cell in self._cells(amounts))
        self._marks = {marks[0] for marks in readings if len(marks) == 1}

    def day(self, row: Row, field: str) -> date | None:
        """The day in UTC, where the cell has a time with a zone."""
        if not (text := row.cells.get(field)):
            return None
        try:
            if re.fullmatch(r"\d{5}(?:[.,]0*)?", text):
                return _SPREADSHEET_EPOCH + timedelta(days=int(text[:5]))
            at = _time(text, is_day_first=self._order(row, field))
            return (at.astimezone(UTC) if at.tzinfo else at).date()
        except (ValueError, ArithmeticError):
            raise row.refused(field, "is not a date like 2026-03-31.") from None

    def amount(self, row: Row, field: str) -> Decimal | None:
        if not row.cells.get(field):
            return None
        text = _bare_number(row.cells[field])
        if not (marks := _marks(text)):
            raise row.refused(field, "is not a number like 1234.50.")
        if len(marks) > 1 and _EITHER_MARK.fullmatch(text):
            marks = list(self._marks or (["."] if "." in text and self._delimiter != ";" else []))
            if len(marks) != 1:
                raise row.refused(field, "could have decimals or thousands. Write it like 1234.50 or 1.2340.")
        return Decimal(re.sub(rf"[^\de+\-{marks[0]}]", "", text).replace(",", "."))

    def _order(self, row: Row, field: str) -> bool:
        if not (found := _DAY_AND_MONTH.match(row.cells[field])):
            return False
        first, second = int(found[1]), int(found[2])
        if max(first, second) > 12 or first == second:
            return first > 12
        if len(self._is_day_first) != 1:
            raise row.refused(field, "could be day first or month first. Write it like 2026-03-31.")
        return True in self._is_day_first

    def _cells(self, fields: Collection[str]) -> Iterator[str]:
        return filter(None, (row.cells.get(field, "") for row in self.rows for field in fields))

    def _rows(self, text: str, header_line: int, header: list[str]) -> Iterator[Row]:
        lines = islice(io.StringIO(text, newline=""), header_line, None)
        reader = _reader(lines, self._delimiter)
        try:
            for cells in reader:
                line, padded = header_line + reader.line_num, [*cells, *[""] * len(header)]
                is_note = len(cells) == 1 and _SENTENCE.fullmatch(cells[0])
                if cells == header or is_note or not self._is_data(padded):
                    continue
                if "".join(cells[len(header) :]).strip():
                    raise Refused(f"Line {line} has {len(cells)} cells, and the header {len(header)}.")
                yield Row(
                    line,
                    {field: _cell(cell) for field, cell in zip(self.fields, padded, strict=False) if field},
                )
        except csv.Error as error:
            raise Refused(f"Line {header_line + reader.line_num} is not valid CSV: {error}.") from None

    def _is_data(self, cells: list[str]) -> bool:
        """Not an empty row, a comment or a total. A whole row's workspace may be `#growth` or `Total`."""
        if not (filled := {at: text for at, cell in enumerate(cells) if (text := cell.strip(" \t\x1a"))}):
            return False
        is_whole = all(at in filled for at in self._required)
        telling = {at: filled[at] for at in self._required} if is_whole else filled
        is_comment = telling.get(min(filled), "").startswith("#")
        return not (is_comment or TOTALS.intersection(map(_heading, telling.values())))

    def _refuse_other_currencies(self, header_line: int, header: list[str]) -> None:
        for cell, field in zip(header, self.fields, strict=True):
            if field and any(unicodedata.category(each) == "Sc" for each in _cell(cell).replace("$", "")):
                raise Refused(f"Line {header_line}: the column {cell[:40]!r} is not in US dollars.")
        for row in self.rows:
            if row.cells.get("currency", "").lower() not in DOLLARS:
                raise row.refused("currency", "is not US dollars.")


def _reader(lines: Iterable[str], delimiter: str) -> "Reader":
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def _find_header(
    text: str, fields: Mapping[str, str], required: Collection[str]
) -> tuple[int, str, list[str]]:
    """Pass over any title rows. The delimiter is the one that shows the columns that are needed."""
    missing = list(required)
    for number, line in enumerate(islice(io.StringIO(text, newline=""), HEADER_WITHIN), start=1):
        for delimiter in DELIMITERS:
            with suppress(csv.Error):
                cells = next(_reader([line], delimiter))
                found = {fields.get(_heading(cell)) for cell in cells}
                missing = min(missing, [field for field in required if field not in found], key=len)
                if not missing:
                    return number, delimiter, cells
    advice = " Save it as CSV in UTF-8." if len(missing) == len(required) else ""
    raise Refused(f"The file has no column {' and no column '.join(missing)}.{advice}")


def _heading(cell: str) -> str:
    return "_".join(re.findall(r"[a-z0-9]+", _cell(cell).lower()))


def _cell(cell: str) -> str:
    text = unicodedata.normalize("NFKC", inputs.clean_text(cell[:1000])).strip()
    return "" if text.lower() in BLANKS else text


def _bare_number(cell: str) -> str:
    text = (
        re.sub(r"us\$|\$|usd|^'|^\+|/ ?mtok$", "", cell.lower()).replace("−", "-").replace("’", "'").strip()
    )
    return f"-{text[1:-1].strip()}" if text.startswith("(") and text.endswith(")") else text


def _marks(number: str) -> list[str]:
    """The decimal marks under which this is a number."""
    has_digits = len(number) < 60 and re.match(r"[-.,]*\d", number)
    return [mark for mark, pattern in _NUMBERS.items() if has_digits and pattern.fullmatch(number)]


def _time(text: str, *, is_day_first: bool) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    spaced = re.sub("[年月]", "-", text[:100]).replace("日", " ")
    # dateutil fills in what is missing. Two different fillers show whether anything was.
    first, second = (
        parser.parse(spaced, default=filler, dayfirst=is_day_first, ignoretz=True)
        for filler in (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001
    )
    if first != second:
        raise ValueError("The date is incomplete")
    return first
