"""The files inside a zip or gzip. Each is unpacked to a temporary file that has no name."""

import gzip
import io
import re
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from conversations.formats.files.base import Problem, Warn
from ctxkit import inputs
from ctxkit.errors import Refused

MAX_BYTES = 10 * 1024**3
MAX_RATIO = 300
FREE_BYTES = 20 * 1024**2  # A small file may have any ratio.
MAX_MEMBERS = 50_000
MAX_DEPTH = 3
CHUNK = 1 << 20
OFFICE_DOCUMENT = "This is an office document. Save a spreadsheet as CSV, and import that."

_ZIP, _GZIP = (b"PK\x03\x04", b"PK\x05\x06"), b"\x1f\x8b"
_LOCAL_HEADER = struct.Struct("<4s2xHH8xL4xHH")
_MAX_DIRECTORY_BYTES = 300 * MAX_MEMBERS
_DAMAGE = (EOFError, zlib.error, zipfile.BadZipFile, gzip.BadGzipFile, NotImplementedError, ValueError)
_CUT_OFF = "The archive is cut off or damaged. What comes before the fault was read."
_CHATS = re.compile(r"(?:.*/)?conversations(?:-\d+)?\.json")
_ACCOUNTS = re.compile(r"(?:.*/)?users?\.json")
_NO_DATA = re.compile(
    r"(?:.*/)?(?:\.[^/]*|.*\.(?:meta\.json|html?|md|pdf|png|jpe?g|gif|webp|wav|mp[34]))|.*/tool-results/.*",
    re.I,
)


class Member(NamedTuple):
    name: str  # Empty for the file itself.
    file: IO[bytes]
    account: str = ""  # Whose export this is, where its records do not say.


@dataclass
class _Allowance:
    """Shared by all the archives inside one file, so that nesting does not multiply it."""

    packed: int
    unpacked: int = 0
    members: int = 0

    def check(self, more: int) -> None:
        if self.unpacked + more > MAX_BYTES:
            raise Refused(f"The archive unpacks to more than the limit of {MAX_BYTES >> 30} GB.")
        _check_ratio(self.unpacked + more, self.packed)

    def count(self, members: int) -> None:
        self.members += members
        if self.members > MAX_MEMBERS:
            raise _too_many()


def members(file: IO[bytes], warn: Warn) -> Iterator[Member | Problem]:
    """A file that is no archive is its own one member."""
    return _opened(Member("", file), _Allowance(file.seek(0, io.SEEK_END)), warn, 0)


def _opened(member: Member, allowance: _Allowance, warn: Warn, depth: int) -> Iterator[Member | Problem]:
    file = member.file
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    if not start.startswith((*_ZIP, _GZIP)):
        yield member
        return
    if depth == MAX_DEPTH:
        raise Refused(f"Archives are nested more than {MAX_DEPTH} deep.")
    for inner in (
        _gunzipped(member, allowance) if start.startswith(_GZIP) else _unzipped(member, allowance, warn)
    ):
        yield from [inner] if isinstance(inner, Problem) else _opened(inner, allowance, warn, depth + 1)


def _gunzipped(member: Member, allowance: _Allowance) -> Iterator[Member | Problem]:
    """gzip does not declare its size, so the ratio is watched as it unpacks."""

    def chunks() -> Iterator[bytes]:
        with gzip.GzipFile(fileobj=member.file, mode="rb") as stream:
            for chunk in iter(lambda: stream.read1(CHUNK), b""):
                _check_ratio(stream.tell(), member.file.tell())
                yield chunk

    return _unpacked(chunks(), member, allowance)


def _unzipped(outer: Member, allowance: _Allowance, warn: Warn) -> Iterator[Member | Problem]:
    try:
        archive = zipfile.ZipFile(_ShortReads(outer.file))
    except _DAMAGE:
        yield from _without_directory(outer, allowance, warn)
        return
    files = [each for each in archive.infolist() if not each.is_dir()]
    allowance.count(len(files))
    names = [each.filename for each in files]
    if "[Content_Types].xml" in names or "mimetype" in names:
        yield Problem(None, OFFICE_DOCUMENT, outer.name)
        return
    # An export of claude.ai or ChatGPT also holds settings, projects and whatever its user uploaded.
    is_chat_export = any(map(_CHATS.fullmatch, names)) and any(map(_ACCOUNTS.fullmatch, names))
    wanted = [each for each in files if _is_wanted(each.filename, is_chat_export, warn)]
    allowance.check(sum(each.file_size for each in wanted))
    account = _account(archive) if is_chat_export else outer.account
    for each in wanted:
        member = Member(_joined(outer.name, each.filename), outer.file, account)
        if not _is_readable(each):
            yield Problem(None, "It is encrypted, or packed by a method other than deflate.", member.name)
            continue
        _check_ratio(each.file_size, each.compress_size)
        yield from _unpacked(_chunks(archive, each), member, allowance)


def _without_directory(outer: Member, allowance: _Allowance, warn: Warn) -> Iterator[Member | Problem]:
    """A zip's directory is at its end, so one that is cut off is read by each member's own header."""
    file = outer.file
    file.seek(0)
    while len(header := file.read(_LOCAL_HEADER.size)) == _LOCAL_HEADER.size:
        signature, flags, method, size, name_length, extra_length = _LOCAL_HEADER.unpack(header)
        if signature != _ZIP[0] or flags & 1 or method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            break
        allowance.count(1)
        name = file.read(name_length).decode(errors="replace")
        file.seek(extra_length, io.SEEK_CUR)
        chunks = (
            _inflated(file) if method else (file.read(min(CHUNK, size - at)) for at in range(0, size, CHUNK))
        )
        is_wanted = not name.endswith("/") and not _ACCOUNTS.fullmatch(name) and _is_wanted(name, False, warn)
        for each in _unpacked(chunks, Member(_joined(outer.name, name), file), allowance):
            if is_wanted and isinstance(each, Member):
                yield each
        if flags & 8:  # The sizes follow the data, in one of several lengths.
            following = file.read(28)
            file.seek(max(following.find(_ZIP[0]), 0) - len(following), io.SEEK_CUR)
    yield Problem(None, _CUT_OFF, outer.name)


def _inflated(file: IO[bytes]) -> Iterator[bytes]:
    stream, start, size = zlib.decompressobj(-zlib.MAX_WBITS), file.tell(), 0
    while not stream.eof and (packed := file.read(4096)):
        size += len(chunk := stream.decompress(packed))
        _check_ratio(size, file.tell() - start)
        yield chunk
    file.seek(-len(stream.unused_data), io.SEEK_CUR)


def _chunks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    if entry.header_offset < 0:
        raise zipfile.BadZipFile
    with archive.open(entry) as stream:
        yield from iter(lambda: stream.read(CHUNK), b"")


def _unpacked(chunks: Iterable[bytes], member: Member, allowance: _Allowance) -> Iterator[Member | Problem]:
    with TemporaryFile() as file:
        faults = []
        try:
            for chunk in chunks:
                allowance.check(len(chunk))
                allowance.unpacked += file.write(chunk)
        except _DAMAGE:
            faults.append(Problem(None, _CUT_OFF, member.name))
        if file.tell():
            yield member._replace(file=file)
        yield from faults


def _is_wanted(name: str, is_chat_export: bool, warn: Warn) -> bool:
    if _CHATS.fullmatch(name) or not (is_chat_export or _NO_DATA.fullmatch(name)):
        return True
    warn(["Files in the archive that hold no conversations, such as images and settings, were left out."])
    return False


def _is_readable(entry: zipfile.ZipInfo) -> bool:
    """Python unpacks bzip2 and LZMA with no bound on memory."""
    return not entry.flag_bits & 1 and entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def _account(archive: zipfile.ZipFile) -> str:
    """ChatGPT names the user once, in `user.json`."""
    for entry in archive.infolist():
        if entry.filename.rpartition("/")[2] == "user.json" and _is_readable(entry):
            try:
                return str(inputs.loads(next(_chunks(archive, entry), b""))["id"])
            except (*_DAMAGE, Refused, LookupError, TypeError):
                break
    return ""


def _joined(outer: str, name: str) -> str:
    """For reports only. It is printed, so it has no control characters."""
    printable = "".join(each if each.isprintable() else "?" for each in name[-200:])
    return f"{outer}/{printable}" if outer else printable


def _check_ratio(unpacked: int, packed: int) -> None:
    if unpacked > max(FREE_BYTES, MAX_RATIO * packed):
        raise Refused(
            f"The archive unpacks to more than {MAX_RATIO} times its size, the limit. Unpack it first."
        )


def _too_many() -> Refused:
    return Refused(f"The archive holds more than the limit of {MAX_MEMBERS:,} files.")


class _ShortReads(io.BufferedIOBase):
    """zipfile loads the whole directory in one read, before its entries can be counted."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def read(self, size: int | None = -1) -> bytes:
        if size and size > _MAX_DIRECTORY_BYTES:
            raise _too_many()
        return self._file.read(-1 if size is None else size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def seekable(self) -> bool:
        return True
