"""A prompt as the lines that versions are told apart by. Here each sentence is a line too."""

import json
import re
from calendar import day_abbr, day_name, month_abbr, month_name
from collections.abc import Iterable
from itertools import islice
from zlib import crc32

from conversations.context import Block

BLANK = "…"
OPENING_LINES = 3
MOST_WORDS_OF_A_DATE = 4  # Beside the date itself, in a line that gives today's in any language.

_ENDS = [*(mark + gap for mark in ".!?" for gap in " \t"), *"。！？"]
_WEEKDAYS, _MONTHS = "|".join([*day_name, *day_abbr]), "|".join([*month_name[1:], *month_abbr[1:]])
_DATE = re.compile(
    r"(?<!\d)(?:\d{4}[-/.年]\d\d?[-/.月]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})(?!\d)"
    rf"|\b(?:{_MONTHS})\.? (?:\d\d?(?:st|nd|rd|th)?,? )?\d{{4}}\b"
)
_ANY_TIME = re.compile(rf"\d:\d\d|\b(?:{_WEEKDAYS}|{_MONTHS})\b|\d{{4}}")
_NOW = re.compile(
    r"\b(?:today(?: is|'s date|:)|now(?: is|:)|it is (?:now|\d)|current \w*\s?(?:date|time|day))"
    r"|^\W*(?:the )?(?:date|time)(?: is|:)",
    re.IGNORECASE,
)
_TIME_PARTS = re.compile(rf"\d+(?:st|nd|rd|th)?|\b(?:{_WEEKDAYS}|{_MONTHS}|[AaPp][Mm]|[A-Z]{{1,3}}[SD]?T)\b")
_BLANKS = re.compile(rf"{BLANK}(?:[-+:.,/T ]{{0,2}}{BLANK})+")
_NEVER_THE_SAME = re.compile(r"\b[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\b|\d\d:\d\d:\d\d(?:\.\d+)?")
_LABELLED = re.compile(
    r"([ *#-]*(?:\w+ ){0,2}(?:customer|name|account|plan|tier|locale|id|e-?mail|tenant)\W{0,2}:).{1,60}",
    re.IGNORECASE,
)
_CLOCK_COMES_FIRST = crc32(b"\0clock")


def split(text: str) -> list[str]:
    for end in _ENDS:  # Ten times as fast as one pattern.
        text = text.replace(end, f"{end}\n")
    return list(filter(None, map(str.strip, text.split("\n"))))


def tool_text(tool: Block) -> str:
    """The same for any order of keys, and with or without a cache marker."""
    fields = {name: value for name, value in tool.items() if name not in ("name", "cache_control")}
    return f"Tool {tool_name(tool)}.\n{json.dumps(fields, ensure_ascii=False, sort_keys=True)}"


def tool_name(tool: Block) -> str:
    return str(tool.get("name") or tool.get("mcp_server_name") or tool.get("type"))[:255]


def blanked(line: str) -> str:
    """The line without what is known to vary: the present time, an id, or a value such as `Customer: …`."""
    if is_clock(line):
        return _BLANKS.sub(BLANK, _TIME_PARTS.sub(BLANK, line))
    if ":" in line and (labelled := _LABELLED.fullmatch(line)):
        return f"{labelled[1]} {BLANK}"
    return _NEVER_THE_SAME.sub(BLANK, line)


def is_clock(line: str) -> bool:
    if len(line) > 200 or not _ANY_TIME.search(line):
        return False
    if _NOW.search(line):
        return True
    return (
        bool(_DATE.search(line))
        and len(re.findall(r"\w\w+", _TIME_PARTS.sub("", line))) <= MOST_WORDS_OF_A_DATE
    )


def digest(line: str, tool: str = "") -> int:
    """It is stored, so a change to it, or to `blanked`, starts a new version of some prompts."""
    return crc32(f"{tool}\n{blanked(line)}".encode())


def order_digests(lines: Iterable[str]) -> list[int]:
    """The order of lines makes no version, except that moving the time down is the usual cure of a miss."""
    return [_CLOCK_COMES_FIRST] if any(map(is_clock, islice(lines, OPENING_LINES))) else []
