"""JSON Lines and JSON, read a record at a time."""

import json
import re
from collections.abc import Iterator
from itertools import count
from typing import Any, TextIO

from conversations.formats.files import base, exports
from conversations.formats.files.base import Found, Problem, check_decoded, too_long
from conversations.formats.files.exports import format_of
from conversations.formats.files.rows import is_message
from ctxkit import inputs
from ctxkit.errors import Refused

CHUNK = 1 << 16

# Files that were joined with `cat` have a byte-order mark in the middle; DOS ends one with Ctrl-Z.
_BLANK = " \t\r\n\ufeff\x1a"
_GAP = re.compile(f"[{_BLANK},]*")
_WRAPPERS = (
    "conversations",
    "items",
    "data",
    "runs",
    "traces",
    "resourceSpans",
    "resourceLogs",
    "resource_spans",
    "batches",
)
# In ShareGPT, `conversations` is one record's messages.
_WRAPPER_START = re.compile(rf'\{{\s*"(?:{"|".join(_WRAPPERS)})"\s*:\s*\[(?!\s*\{{\s*"(?:from|value)")')
_SESSION_KEYS = ("session_id", "conversation_id", "chatId")
_START = re.compile(r'\{\s*(?:"|\}|$)|\[\s*(?:[\[{\]]|$)')
_LIST_START, _LIST_END, _OBJECT_END, _COLON = map(re.compile, (r"\[", r"\]", r"\}", r"\s*:"))


def is_json(text: TextIO) -> bool:
    return bool(_START.match(_first_lines(text)[0]))


def has_json_after_a_title(text: TextIO) -> bool:
    first, second = _first_lines(text)
    return set(first).isdisjoint(",;\t|") and second.startswith(("{", "[")) and _is_whole(second)


def has_json_lines(text: TextIO) -> bool:
    """Whether a line near the start is an object by itself, in a file not laid out as one document."""
    lines = _first_lines(text, 10)
    is_document = lines[0] == "{" or lines[0].startswith("[") or _WRAPPER_START.match(lines[0])
    return not is_document and any(line.startswith("{") for line in lines)


def read(text: TextIO) -> Iterator[Found | Problem]:
    """JSON Lines, in which a broken line costs only itself; or else a list, or values one after another."""
    first, second = _first_lines(text)
    if first.startswith("[") or _WRAPPER_START.match(first):
        is_lines = bool(second) and _is_whole(first)
    else:
        is_lines = _is_whole(first) or (_is_whole(second) and not first.endswith(tuple("[{,:")))
    return read_lines(text) if is_lines else _values(text)


def _first_lines(text: TextIO, wanted: int = 2) -> list[str]:
    lines = filter(None, (line.strip(_BLANK) for line in iter(lambda: text.readline(16 * CHUNK), "")))
    found = [next(lines, "") for _ in range(wanted)]
    text.seek(0)
    return found


def _is_whole(line: str) -> bool:
    try:
        inputs.loads(line)
    except Refused:
        return False
    return True


def read_lines(text: TextIO) -> Iterator[Found | Problem]:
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
        is_chat = _is_message(value[0]) and value[0].keys().isdisjoint(_SESSION_KEYS)
        return [{"messages": value}] if is_chat else value
    if isinstance(value, dict) and "messages" not in value and not (is_message(value) or format_of(value)):
        return next((value[name] for name in _WRAPPERS if isinstance(value.get(name), list)), [value])
    return [value]


def _is_message(value: Any) -> bool:
    return is_message(value) or exports.is_message(value)


def _values(text: TextIO) -> Iterator[Found | Problem]:
    """Each top-level value, or each item of a top-level list. Past broken JSON there is no way on."""
    window = _Window(text)
    try:
        while window.next_character():
            if window.take(_WRAPPER_START):
                yield from _items(window)
                _pass_other_keys(window)
            elif window.take(_LIST_START):
                yield from _items(window)
            else:
                yield from _records(window.line, window.take_value())
    except Refused as error:
        yield Problem(window.line, f"{error} The file was not read beyond this.")


def _items(window: "_Window") -> Iterator[Found | Problem]:
    for number in count(1):
        if window.next_character() == "]":
            break
        try:
            line, source = window.line, window.take_value()
        except Refused as error:
            raise Refused(f"Record {number:,} of the list: {error}") from None
        yield from _records(line, source)
    window.take(_LIST_END)


def _pass_other_keys(window: "_Window") -> None:
    """Such as a page's `meta`. Another page may follow."""
    while window.next_character() != "}":
        window.take_value()
        window.take(_COLON)
    window.take(_OBJECT_END)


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
                may_go_on = near_end or error.msg.startswith("Unterminated")
                if not (may_go_on and self._read_more()):
                    self._advance(error.pos)
                    cause = f"Not valid JSON: {error.msg.removesuffix(' at')}."
                    raise Refused(f"{cause} The file seems to be cut off." if may_go_on else cause) from None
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
