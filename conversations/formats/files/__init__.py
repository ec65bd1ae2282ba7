"""Files in, records out. To add a format, write a `Reader` and give it its suffixes in `READERS`."""

import io
import json
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import IO, TextIO

from conversations.formats.files import documents, tables
from conversations.formats.files.base import DateOrder, Fields, Found, Options, Problem
from conversations.formats.files.rows import gather
from ctxkit.errors import Refused

__all__ = ["READERS", "DateOrder", "Fields", "Found", "Options", "Problem", "Reader", "read", "reader_for"]

Reader = Callable[[TextIO], Iterator[Found | Problem]]

READERS: dict[str, Reader] = {
    ".jsonl": documents.read_lines,
    ".ndjson": documents.read_lines,
    ".json": documents.read_document,
    ".csv": tables.read,
    ".tsv": tables.read,
}


def reader_for(name: str) -> Reader:
    try:
        return READERS[PurePath(name).suffix.lower()]
    except KeyError:
        raise Refused(f"The file's name must end in one of {', '.join(READERS)}.") from None


def read(file: IO[bytes], name: str, options: Options) -> Iterator[Found | Problem]:
    """Stream a file's conversations and calls. A fault that concerns the whole file raises `Refused`."""
    reader = reader_for(name)
    encoding = options.encoding or json.detect_encoding(file.read(4))
    file.seek(0)
    text = io.TextIOWrapper(file, encoding, errors="surrogateescape", newline="")
    try:
        yield from gather(reader(text), options)
    except UnicodeError as error:
        raise Refused(f"The file is not {encoding} text: {error}.") from None
    finally:
        text.detach()  # The file is the caller's to close.
