"""Files in, records out. A file is known by its content, unless its suffix has a `Reader` in `READERS`."""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import PurePath
from typing import IO, TextIO

from conversations.formats.files import archives, documents, exports, tables
from conversations.formats.files.archives import Member
from conversations.formats.files.base import DateOrder, Fields, Found, Options, Problem, Warn
from conversations.formats.files.exports import csv_records, otlp
from conversations.formats.files.exports.spool import Spool
from conversations.formats.files.rows import gather
from conversations.formats.records import UNKNOWN_USER
from ctxkit.errors import Refused

__all__ = ["READERS", "DateOrder", "Fields", "Found", "Options", "Problem", "Reader", "read", "reader_for"]

# It returns None, with the text rewound, for a table of messages.
Reader = Callable[[TextIO], Iterator[Found | Problem] | None]

HEAD_BYTES = 1 << 16

_NO_USER = f"Calls that name no user were recorded for the user {UNKNOWN_USER!r}. To name one, use --user."
_NOT_READ = {
    b"PAR1": "Parquet is not read. Export as JSON Lines or CSV.",
    b"\xd0\xcf\x11\xe0": archives.OFFICE_DOCUMENT,
    b"SQLite format 3": "This is a database, and not an export.",
    b"%PDF": "A PDF is not read.",
}


def read_text(text: TextIO) -> Iterator[Found | Problem] | None:
    if documents.is_json(text):
        return documents.read(text)
    if documents.has_json_after_a_title(text):
        return documents.read_lines(text)
    return csv_records.read(text)


def read_lines(text: TextIO) -> Iterator[Found | Problem] | None:
    """The name says JSON Lines, so a broken first line must not decide the matter."""
    return documents.read_lines(text) if documents.has_json_lines(text) else read_json(text)


def read_json(text: TextIO) -> Iterator[Found | Problem] | None:
    """The name says JSON, so what is no table either is reported as broken JSON."""
    has_cells = not set(text.readline(HEAD_BYTES).strip()).isdisjoint(",;\t")
    text.seek(0)
    if has_cells or documents.is_json(text):
        return read_text(text)
    return documents.read_lines(text)


READERS: dict[str, Reader] = {
    ".jsonl": read_lines,
    ".ndjson": read_lines,
    ".json": read_json,
    ".csv": read_text,
    ".tsv": read_text,
}


def reader_for(name: str) -> Reader:
    return READERS.get(PurePath(name.lower().removesuffix(".gz")).suffix, read_text)


def read(
    file: IO[bytes],
    name: str,
    options: Options,
    warn: Warn = lambda warnings: None,
    show: tables.Show = lambda sample: None,
) -> Iterator[Found | Problem]:
    """Stream a file's conversations and calls. `warn` is told of whatever is left out without being refused.

    `show` is given the start of each table. A fault that concerns the whole file raises `Refused`.
    """
    with closing(Spool()) as spool:
        for member in archives.members(file, warn):
            if isinstance(member, Problem):
                yield member
                continue
            try:
                yield from _read_member(member, member.name or name, options, spool, warn, show)
            except Refused as error:
                if not member.name:
                    raise
                yield Problem(None, str(error), member.name)
        yield from gather(_assembled(spool, options, warn), options)


def _read_member(
    member: Member, name: str, options: Options, spool: Spool, warn: Warn, show: tables.Show
) -> Iterator[Found | Problem]:
    file = member.file
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    head = file.read(HEAD_BYTES)
    file.seek(0)
    if otlp.is_protobuf(head):
        try:
            for number, part in enumerate(otlp.read_protobuf(file), start=1):
                spool.add(part, number, member.name)
        except Refused as error:
            yield Problem(None, str(error), member.name)
        return
    encoding = options.encoding or json.detect_encoding(head[:4])
    check_kind(head)
    text = io.TextIOWrapper(file, encoding, errors="surrogateescape", newline="")
    try:
        records = None if options.columns and not documents.is_json(text) else reader_for(name)(text)
        if records is None:
            records = tables.read(text, options.columns, show)
        else:
            records = exports.convert(records, spool, member.name, warn)
        for item in gather(records, options):
            if isinstance(item, Found):
                if member.account and not (options.user or item.fields.get("user_id")):
                    item.fields["user_id"] = member.account
                item = replace(item, share=item.share or min(file.tell() / (size or 1), 1))
            yield replace(item, member=member.name)
    except UnicodeError as error:
        raise Refused(f"The file is not {encoding} text: {error}.") from None
    finally:
        text.detach()  # The file is the caller's to close.


def check_kind(head: bytes) -> None:
    """Refuse a kind of file that its first bytes show cannot be read."""
    if head.startswith(b"PK") and head[30:].startswith((b"[Content_Types].xml", b"mimetype")):
        raise Refused(archives.OFFICE_DOCUMENT)
    if head[257:262] == b"ustar":
        raise Refused("A tar archive is not read. Unpack it, or pack its files as a zip.")
    for start, reason in _NOT_READ.items():
        if head.startswith(start):
            raise Refused(reason)


def _assembled(spool: Spool, options: Options, warn: Warn) -> Iterator[Found | Problem]:
    for item, share in spool.assembled():
        if isinstance(item, Problem):
            yield item
            continue
        fields = item.fields
        warnings = fields.pop("warnings", [])
        if fields.get("user_id") == UNKNOWN_USER:
            fields["user_id"] = options.user or UNKNOWN_USER
            warnings += [] if options.user else [_NO_USER]
        if fields.get("response") and not fields.get("model"):
            fields["model"] = options.model
        warn(dict.fromkeys(warnings))
        if fields:
            yield replace(item, share=share)
