"""CSV with one message a row, as databases and spreadsheets write it."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import TextIO

from conversations.formats.files.base import MAX_RECORD_CHARACTERS, Found, Problem, check_decoded
from ctxkit import inputs
from ctxkit.errors import Refused

DELIMITERS = ",;\t|"
HEADER_WITHIN = 30

# Each field, and its other names. Where a file has several, the earliest here is the one that is read.
COLUMNS = {
    "role": ["sender", "speaker", "author"],
    "content": ["text", "message", "body"],
    "session_id": ["session"],
    "conversation_id": ["conversation", "chat_id", "thread_id"],
    "user_id": ["user", "customer_id"],
    "created_at": ["timestamp", "datetime", "sent_at", "date"],
    "time": [],
    "position": ["sequence"],
    "id": ["message_id"],
    "model": ["model_used"],
    "input_tokens": ["prompt_tokens"],
    "output_tokens": ["completion_tokens"],
    "cache_read_input_tokens": ["cache_read_tokens"],
    "cache_creation_input_tokens": ["cache_write_tokens"],
    "charge_key": ["response_id"],
    "title": [],
    "app": [],
    "system_prompt": [],
    "tool_call_id": [],
    "tool_calls": [],
    "content_blocks": [],
    "usage": [],
    "metadata": [],
}
_JSON_COLUMNS = ("tool_calls", "content_blocks", "usage", "metadata")
_NULLS = ("", "NULL", "null", r"\N")
_END = "\ud800"  # No decoded file holds this character.

csv.field_size_limit(MAX_RECORD_CHARACTERS)


def read(text: TextIO) -> Iterator[Found | Problem]:
    line, delimiter, header = _find_header(text)
    columns = _columns(header)
    before = line
    # A quote that is never closed shows itself by swallowing the end mark.
    rows = csv.reader(chain(text, [_END]), delimiter=delimiter, skipinitialspace=_is_spaced(header))
    try:
        for cells in rows:
            first, line = line + 1, before + rows.line_num
            if cells and cells[-1].endswith(_END):
                if cells != [_END]:
                    yield Problem(
                        first, "A quote opens in this row and never closes, so the rest was not read."
                    )
            elif "".join(cells).strip(" \t\x1a") and _names(cells) != _names(header):
                yield _row(first, cells, columns, len(header))
    except csv.Error as error:
        yield Problem(line + 1, f"Not valid CSV: {error}. The file was not read beyond this.")


def _find_header(text: TextIO) -> tuple[int, str, list[str]]:
    """Pass over any title rows. The delimiter is the one that shows a role and a content column."""
    for number, line in enumerate(islice(iter(lambda: text.readline(100_000), ""), HEADER_WITHIN), start=1):
        for delimiter in DELIMITERS:
            header = next(csv.reader([line], delimiter=delimiter))
            if {"role", "content"} <= _columns(header).keys():
                return number, delimiter, header
    raise Refused(f"No header in the first {HEADER_WITHIN} lines names both a role and a content column.")


def _is_spaced(header: list[str]) -> bool:
    """Typed by hand, with a space after each comma. In other files, a leading space is part of the text."""
    return all(name.startswith(" ") for name in header[1:])


def _names(header: list[str]) -> list[str]:
    """User ID, userId and user_id are one name."""
    return [re.sub(r"[\W_]", "", name[:100]).lower() for name in header]


def _columns(header: list[str]) -> dict[str, int]:
    names = _names(header)
    columns = {}
    for field, others in COLUMNS.items():
        if present := [name for name in _names([field, *others]) if name in names]:
            if names.count(present[0]) > 1:
                raise Refused(f"The header has more than one {field} column.")
            columns[field] = names.index(present[0])
    return columns


def _row(line: int, cells: list[str], columns: dict[str, int], width: int) -> Found | Problem:
    try:
        check_decoded("".join(cells))
        if "".join(cells[width:]).strip():
            raise Refused(f"The row has {len(cells)} cells, and the header {width}. Put its text in quotes.")
        if len(cells) <= max(columns["role"], columns["content"]):
            raise Refused(f"The row has only {len(cells)} of the header's {width} cells.")
        cells += [""] * (width - len(cells))
        return Found(line, {field: _value(field, cells[index]) for field, index in columns.items()})
    except Refused as error:
        return Problem(line, str(error))


def _value(field: str, cell: str) -> object:
    if field == "content":
        return inputs.clean_text(cell.replace("\r\n", "\n"))
    if cell.strip() in _NULLS:
        return None
    if field not in _JSON_COLUMNS:
        return inputs.clean_text(cell.strip())
    try:
        return inputs.loads(cell)
    except Refused as error:
        raise Refused(f"{field}: {error}") from None
