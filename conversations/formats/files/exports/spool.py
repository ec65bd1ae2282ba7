"""Records that belong together, such as a trace's spans, may be far apart. They are sorted on disk."""

import pickle
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from conversations.formats.files.base import Found, Problem, explain
from ctxkit.errors import Refused

# Nothing in an export has been validated, so any field may be missing or have another type.
FAULTS = (Refused, ValueError, TypeError, LookupError, AttributeError, OverflowError)

_SHARED_LINKS = """
    CREATE TABLE links AS SELECT link FROM parts WHERE link IS NOT NULL GROUP BY link HAVING count(*) > 1
"""
_LINKED_GROUPS = """
    SELECT name FROM parts WHERE name IN (SELECT name FROM parts WHERE link = ?)
    GROUP BY name ORDER BY count(*) DESC
"""


@dataclass
class Part:
    """Once the file has been read, `assemble` is given all the parts of a group, in the file's order."""

    assemble: "Callable[[list[Part]], Iterator[Found | Problem]]"
    group: str
    value: Any
    start: datetime | None = None  # Groups are assembled oldest first.
    links: tuple[str, ...] = ()  # Groups whose parts share one are assembled as one.
    line: int = 0
    member: str = ""

    def found(self, fields: dict[str, Any]) -> Found:
        return Found(self.line, fields, member=self.member)

    def problem(self, cause: str) -> Problem:
        return Problem(self.line, cause, self.member)


class Spool:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE parts (name TEXT, start REAL, link TEXT, part BLOB)")
        self._database.execute("CREATE INDEX by_name ON parts (name, start)")
        self._database.execute("CREATE INDEX by_link ON parts (link) WHERE link IS NOT NULL")
        self._size = 0

    def add(self, part: Part, line: int, member: str) -> None:
        part.line, part.member = line, member
        name = f"{part.assemble.__module__}:{part.group}"
        start = part.start.timestamp() if part.start else None
        rows = [(name, start, None, pickle.dumps(part)), *((name, start, link, None) for link in part.links)]
        self._database.executemany("INSERT INTO parts VALUES (?, ?, ?, ?)", rows)
        self._size += 1

    def assembled(self) -> Iterator[tuple[Found | Problem, float]]:
        """Each result, with the share of the work that is done."""
        self._join_linked()
        done = 0
        groups = "SELECT name FROM parts GROUP BY name ORDER BY min(start), min(rowid)"
        for (name,) in self._database.execute(groups):
            rows = self._database.execute("SELECT part FROM parts WHERE name = ? ORDER BY rowid", [name])
            parts: list[Part] = [pickle.loads(row) for (row,) in rows if row]
            done += len(parts)
            share = done / self._size
            try:
                for item in parts[0].assemble(parts):
                    yield item, share
            except FAULTS as error:
                yield parts[0].problem(f"{parts[0].group[:60]!r}: {cause_of(error)}"), share

    def _join_linked(self) -> None:
        execute = self._database.execute
        execute(_SHARED_LINKS)
        for link in execute("SELECT link FROM links"):
            # The smaller groups join the largest, so that few rows are rewritten.
            largest, *others = execute(_LINKED_GROUPS, link).fetchall()
            for other in others:
                execute("UPDATE parts SET name = ? WHERE name = ?", [*largest, *other])

    def close(self) -> None:
        self._database.close()


def cause_of(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return explain(error)
    if isinstance(error, Refused | ValueError):
        return f"{str(error).removesuffix('.')}."
    return "A field is missing, or is not of the type that this format has."
