"""What every reader is given, and what it gives back."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import ValidationError

from ctxkit.errors import Refused

MAX_RECORD_CHARACTERS = 200_000_000

Fields = dict[str, Any]
Warn = Callable[[Iterable[str]], None]
DateOrder = Literal["", "day-first", "month-first"]

# What the "surrogateescape" handler makes of a byte that the encoding does not have.
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class Options:
    user: str = ""
    model: str = ""
    encoding: str = ""
    date_order: DateOrder = ""
    columns: dict[str, str] = field(default_factory=dict)  # From a field to the name of a table's column.


@dataclass(frozen=True)
class Found:
    """A conversation, a call or a lone message, not yet validated."""

    line: int
    fields: Fields
    share: float | None = None  # Of the work that is done, where the place in the file does not tell.
    member: str = ""  # The file that it is in, within an archive.


@dataclass(frozen=True)
class Problem:
    line: int | None  # None for a fault of the whole file.
    cause: str
    member: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.member, f"line {self.line}" if self.line else "", self.cause]))


def check_decoded(text: str) -> None:
    if not text.isascii() and _UNDECODED.search(text):
        raise Refused("The text is not UTF-8. Save the file as UTF-8, or name its encoding (--encoding).")


def too_long() -> Refused:
    return Refused(f"The record is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters.")


def explain(error: ValidationError) -> str:
    """Where the first fault is, and what it is. It never quotes what was said."""
    faults = error.errors()
    # Of a union's branches, the one that got furthest knows best.
    fault = max(
        (each for each in faults if each["loc"][:3] == faults[0]["loc"][:3]), key=lambda e: len(e["loc"])
    )
    path = ".".join(str(step) for step in fault["loc"] if step != "str" and "[" not in str(step))
    cause = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "literal_error" and len(given := repr(fault["input"])) <= 20:
        cause += f", not {given}"
    return f"{path}: {cause}." if path else f"{cause}."
