"""An export that was saved as CSV. Each row becomes the record that its JSON form would hold."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, TextIO

from conversations.formats.files.base import Found, Problem, check_decoded
from conversations.formats.files.exports import format_of
from ctxkit import inputs
from ctxkit.errors import Refused

HEADER_WITHIN = 30

_LITELLM = {"starttime": "startTime", "endtime": "endTime", "completionstarttime": "completionStartTime"}
_NULLS = ("", "NULL", "null", r"\N")


def read(text: TextIO) -> Iterator[Found | Problem] | None:
    """None, with the text rewound, unless its header is that of an export."""
    for number, line in enumerate(islice(iter(lambda: text.readline(100_000), ""), HEADER_WITHIN), start=1):
        for delimiter in ",;\t|":
            with suppress(csv.Error):
                header = [name.strip() for name in next(csv.reader([line], delimiter=delimiter))]
                for names in _spellings(header):
                    if "content" not in names and format_of(dict.fromkeys(names)):
                        return _rows(text, names, delimiter, number)
    text.seek(0)
    return None


def _spellings(header: list[str]) -> Iterator[list[str]]:
    """A database or a reporting tool may write `run_type` as `RUN_TYPE` or `Run Type`."""
    yield header
    plain = [name.lower().replace(" ", "_") for name in header]
    if "call_type" in plain:
        plain = [_LITELLM.get(name.replace("_", ""), name) for name in plain]
    yield plain


def _rows(text: TextIO, header: list[str], delimiter: str, before: int) -> Iterator[Found | Problem]:
    rows, line = csv.reader(text, delimiter=delimiter, strict=True), before
    try:
        for cells in rows:
            start, line = line + 1, before + rows.line_num
            if "".join(cells).strip(" \t\x1a") and cells != header:
                yield _row(start, header, cells)
    except csv.Error as error:
        yield Problem(line + 1, f"Not valid CSV: {error}. The file was not read beyond this.")


def _row(line: int, header: list[str], cells: list[str]) -> Found | Problem:
    try:
        check_decoded("".join(cells))
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise Refused(f"The row has {len(cells)} cells, and the header {len(header)}.")
        return Found(line, {name: _value(cell) for name, cell in zip(header, cells, strict=False)})
    except Refused as error:
        return Problem(line, str(error))


def _value(cell: str) -> Any:
    if cell.startswith('"') and cell.endswith('"'):  # Langfuse writes each cell as JSON, text too.
        with suppress(Refused):
            cell = inputs.loads(cell)
    return None if cell.strip() in _NULLS else inputs.clean_text(cell.strip())
