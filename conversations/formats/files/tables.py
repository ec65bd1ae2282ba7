"""CSV as databases and spreadsheets write it: one message a row, or a question with its answer."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import TextIO

from conversations.formats.files import columns as names
from conversations.formats.files.base import MAX_RECORD_CHARACTERS, Found, Problem, check_decoded
from conversations.formats.files.columns import Columns
from conversations.formats.files.rows import QUESTION
from ctxkit import inputs
from ctxkit.errors import Refused

DELIMITERS = ",;\t|"
HEADER_WITHIN = 30
SAMPLE_ROWS = 5
SAMPLE_CHARACTERS = 200

_TEXT_COLUMNS = ("content", "question", "question_input", "answer")
_JSON_COLUMNS = ("tool_calls", "content_blocks", "usage", "metadata")
_NULLS = ("", "NULL", "null", r"\N")
_END = "\ud800"  # No decoded file holds this character.
_TIME = re.compile(r"\s*\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[T ]\d\d?:\d\d[\d:.+\-Z APM]*")
_NO_HEADER = (
    f"No header in the first {HEADER_WITHIN} lines names both a role and a content column, "
    "or both a question and an answer column."
)
_HOW_TO_NAME = (
    "Say which to read: --column question=NAME --column answer=NAME, "
    "or --column role=NAME --column content=NAME. If those names are the file's first chat, add a header."
)

csv.field_size_limit(MAX_RECORD_CHARACTERS)


@dataclass(frozen=True)
class Sample:
    """The start of a table, for an operator to check its columns by."""

    header: list[str]
    fields: list[str]  # For each column. Empty for one that is not read.
    rows: list[list[str]]
    is_guess: bool

    @property
    def unread(self) -> list[str]:
        return [name for name, field in zip(self.header, self.fields, strict=True) if not field]


Show = Callable[[Sample], None]


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    columns: Columns


def read(text: TextIO, given: Mapping[str, str], show: Show) -> Iterator[Found | Problem]:
    """`given` names the columns of some fields. Where the rest are unclear, the file is refused."""
    header = _find_header(text, given)
    columns = header.columns
    first_rows = [row for _, row in islice(_rows(text, header), SAMPLE_ROWS) if isinstance(row, list)]
    absent = [name for field, name in given.items() if name and field not in columns.indexes]
    if not columns.is_complete:
        columns.doubt = _NO_HEADER
        names.guess(columns, first_rows)
    if absent:
        columns.doubt = f"The file has no column {names.listed(absent)}."
    show(_sample(columns, first_rows))
    if columns.doubt:
        raise Refused(f"{columns.doubt} Its columns are {names.listed(columns.header)}. {_HOW_TO_NAME}")
    for line, row in _rows(text, header):
        yield _record(line, row, columns) if isinstance(row, list) else Problem(line, row)


def _find_header(text: TextIO, given: Mapping[str, str]) -> _Header:
    """Pass over any title rows. The delimiter is the one that shows the columns that are needed."""
    unclear: list[_Header] = []
    for number, line in enumerate(islice(iter(lambda: text.readline(100_000), ""), HEADER_WITHIN), start=1):
        for delimiter in DELIMITERS:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=delimiter))
                if sum(bool(cell.strip()) for cell in cells) < 2:
                    continue
                header = _Header(
                    number, delimiter, names.recognise(list(map(inputs.clean_text, cells)), given)
                )
                if header.columns.is_complete:
                    return header
                unclear.append(header)
    if numbered := _numbered_columns(text, given):
        return numbered
    if not unclear:
        raise Refused(_NO_HEADER)
    # A title has fewer cells than the rows below it, and a comma in their text makes too many or too few.
    shapes = Counter((each.delimiter, len(each.columns.header)) for each in unclear)
    return max(unclear, key=lambda each: shapes[each.delimiter, len(each.columns.header)])


def _numbered_columns(text: TextIO, given: Mapping[str, str]) -> _Header | None:
    """A log with no header shows itself by a column that holds a time from the very first row."""
    for delimiter in DELIMITERS:
        text.seek(0)
        lines = islice(iter(lambda: text.readline(100_000), ""), 1000)
        with suppress(csv.Error):
            filled = (row for row in csv.reader(lines, delimiter=delimiter) if "".join(row).strip())
            rows = list(islice(filled, SAMPLE_ROWS))
            for index, cells in enumerate(zip(*rows, strict=False)):
                if len(rows[0]) > 2 and all(map(_TIME.fullmatch, cells)):
                    header = [f"Column {number + 1}" for number in range(len(rows[0]))]
                    time = {} if header[index] in given.values() else {"created_at": header[index]}
                    return _Header(0, delimiter, names.recognise(header, {**time, **given}))
    return None


def _rows(text: TextIO, header: _Header) -> Iterator[tuple[int, list[str] | str]]:
    """From the top: each row's first line, with its cells or else the reason why it has none."""
    text.seek(0)
    for _ in range(header.line):
        text.readline(100_000)
    line, repeated = header.line, names.plain_names(header.columns.header)
    # A quote that is never closed shows itself by swallowing the end mark.
    rows = csv.reader(
        chain(iter(text.readline, ""), [_END]),
        delimiter=header.delimiter,
        skipinitialspace=_is_spaced(header.columns.header),
    )
    try:
        for cells in rows:
            first, line = line + 1, header.line + rows.line_num
            if cells and cells[-1].endswith(_END):
                if cells != [_END]:
                    yield first, "A quote opens in this row and never closes, so the rest was not read."
            elif "".join(cells).strip(" \t\x1a") and names.plain_names(cells) != repeated:
                yield first, cells
    except csv.Error as error:
        yield line + 1, f"Not valid CSV: {error}. The file was not read beyond this."


def _is_spaced(header: list[str]) -> bool:
    """Typed by hand, with a space after each comma. In other files, a leading space is part of the text."""
    return all(name.startswith(" ") for name in header[1:])


def _sample(columns: Columns, rows: list[list[str]]) -> Sample:
    fields = {index: field for field, index in columns.indexes.items()}
    named = [index for index, name in enumerate(columns.header) if name.strip()]
    cells = [[row[index] if index < len(row) else "" for index in named] for row in rows]
    return Sample(
        [columns.header[index].strip() for index in named],
        [fields.get(index, "") for index in named],
        [[inputs.clean_text(cell[:SAMPLE_CHARACTERS]) for cell in row] for row in cells],
        is_guess=bool(columns.doubt),
    )


def _record(line: int, cells: list[str], columns: Columns) -> Found | Problem:
    width = len(columns.header)
    try:
        check_decoded("".join(cells))
        if "".join(cells[width:]).strip():
            raise Refused(f"The row has {len(cells)} cells, and the header {width}. Put its text in quotes.")
        if len(cells) <= max(columns.indexes[field] for field in columns.needed):
            raise Refused(f"The row has only {len(cells)} of the header's {width} cells.")
        cells += [""] * (width - len(cells))
        fields = {field: _value(field, cells[index]) for field, index in columns.indexes.items()}
    except Refused as error:
        return Problem(line, str(error))
    if columns.has_pairs:
        asked = (str(fields.pop(field, "")) for field in ("question", "question_input"))
        fields[QUESTION] = "\n\n".join(filter(str.strip, asked))
        fields["role"], fields["content"] = "assistant", fields.pop("answer")
    return Found(line, fields)


def _value(field: str, cell: str) -> object:
    if field in _TEXT_COLUMNS:
        return inputs.clean_text(cell.replace("\r\n", "\n"))
    if cell.strip() in _NULLS:
        return None
    if field not in _JSON_COLUMNS:
        return inputs.clean_text(cell.strip())
    try:
        return inputs.loads(cell)
    except Refused as error:
        raise Refused(f"{field}: {error}") from None
