"""JSON Lines and JSON, read a record at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from conversations.formats.files import base
from conversations.formats.files.base import Found, Problem, check_decoded, too_long
from conversations.formats.files.rows import is_message
from ctxkit import inputs
from ctxkit.errors import Refused

CHUNK = 1 << 16

# Files that were joined with `cat` have a byte-order mark in the middle; DOS ends one with Ctrl-Z.
_BLANK = " \t\r\n\ufeff\x1a"
_GAP = re.compile(f"[{_BLANK},]*")
_WRAPPERS = ("conversations", "items", "data")
_WRAPPER_START = re.compile(rf'\{{\s*"(?:{"|".join(_WRAPPERS)})"\s*:\s*\[')


def read_lines(text: TextIO) -> Iterator[Found | Problem]:
    """A line that is not valid JSON costs only itself."""
    return _values(text) if _first_line(text) in ("[", "{") else _lines(text)


def read_document(text: TextIO) -> Iterator[Found | Problem]:
    """One conversation, a list of them, or JSON Lines under the wrong name."""
    first = _first_line(text)
    return _lines(text) if first.startswith("{") and _is_whole(first) else _values(text)


def _first_line(text: TextIO) -> str:
    lines = (line.strip(_BLANK) for line in iter(lambda: text.readline(16 * CHUNK), ""))
    first = next(filter(None, lines), "")
    text.seek(0)
    return first


def _is_whole(line: str) -> bool:
    try:
        inputs.loads(line)
    except Refused:
        return False
    return True


def _lines(text: TextIO) -> Iterator[Found | Problem]:
    limit = base.MAX_RECORD_CHARACTERS
    for number, line in enumerate(iter(lambda: text.readline(limit + 1), ""), start=1):
        if len(line) > limit:
            while line and not line.endswith(("\n", "\r")):
                line = text.readline(CHUNK)
            yield Problem(number, str(too_long()))
        elif source := line.strip(_BLANK).removesuffix(","):
            yield from _records(number, source)


def _records(line: int, source: str) -> Iterator[Found | Problem]:
    try:
        check_decoded(source)
        value = inputs.loads(source)
    except Refused as error:
        yield Problem(line, str(error).replace("line 1 column", "column"))
        return
    for record in _unwrapped(value):
        if isinstance(record, dict):
            yield Found(line, record)
        else:
            yield Problem(line, "A record must be a JSON object, such as a conversation with its messages.")


def _unwrapped(value: Any) -> list[Any]:
    if isinstance(value, list) and value:
        return [{"messages": value}] if is_message(value[0]) else value
    if isinstance(value, dict) and "messages" not in value and not is_message(value):
        return next((value[name] for name in _WRAPPERS if isinstance(value.get(name), list)), [value])
    return [value]


def _values(text: TextIO) -> Iterator[Found | Problem]:
    """Each top-level value, or each item of a top-level list. Past broken JSON there is no way on."""
    window = _Window(text)
    try:
        while window.next_character():
            if window.take(_WRAPPER_START):
                yield from _items(window)
                return
            if window.take(re.compile(r"\[")):
                yield from _items(window)
            else:
                yield from _records(window.line, window.take_value())
    except Refused as error:
        yield Problem(window.line, f"{error} The file was not read beyond this.")


def _items(window: "_Window") -> Iterator[Found | Problem]:
    while window.next_character() != "]":
        yield from _records(window.line, window.take_value())
    window.take(re.compile(r"\]"))


class _Window:
    """The unread text, a little at a time. Streaming parsers give no line numbers, and reports need them."""

    def __init__(self, text: TextIO) -> None:
        self._text = text
        self._buffer = ""
        self._at = 0
        self.line = 1

    def next_character(self) -> str:
        """Skip blanks and commas. Empty at the end of the file."""
        self.take(_GAP)
        while len(self._buffer) - self._at < CHUNK // 2 and self._read_more():
            self.take(_GAP)
        return self._buffer[self._at : self._at + 1]

    def take(self, pattern: re.Pattern[str]) -> bool:
        if match := pattern.match(self._buffer, self._at):
            self._advance(match.end())
        return bool(match)

    def take_value(self) -> str:
        while True:
            try:
                return self._advance(json.JSONDecoder().raw_decode(self._buffer, self._at)[1])
            except json.JSONDecodeError as error:
                # Either the JSON is broken, or the value goes on past what has been read.
                near_end = len(self._buffer) - error.pos < 16
                if not ((near_end or error.msg.startswith("Unterminated")) and self._read_more()):
                    self._advance(error.pos)
                    raise Refused(f"Not valid JSON: {error.msg.removesuffix(' at')}.") from None
            except (RecursionError, ValueError):
                raise Refused("Not valid JSON: it is nested too deeply, or a number is too long.") from None

    def _advance(self, end: int) -> str:
        passed = self._buffer[self._at : end]
        self._at = end
        self.line += passed.count("\n")
        return passed

    def _read_more(self) -> bool:
        unread = self._buffer[self._at :]
        if len(unread) > base.MAX_RECORD_CHARACTERS:
            raise too_long()
        more = self._text.read(max(CHUNK, len(unread)))
        if more:
            self._buffer, self._at = unread + more, 0
        return bool(more)
