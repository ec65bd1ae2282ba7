"""Fields of an export. The same field may be JSON in one file, and a CSV cell's text in another."""

import ast
import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from conversations.formats.files.base import Fields
from conversations.formats.files.cells import AmbiguousDate, read_count, read_time
from conversations.formats.providers.values import as_object
from ctxkit import inputs
from ctxkit.errors import Refused

MAX_LITERAL = 2_000_000  # Python's parser needs far more memory than its text.


def parsed(value: Any) -> Any:
    """JSON that was stored as text, or a value as pandas writes it to CSV. Other text stays as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(Refused):
            return inputs.loads(value)
        if value.startswith(("{'", "[{'", "[[{'", "['")) and len(value) < MAX_LITERAL:
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError, Refused):
                return inputs.loads(json.dumps(ast.literal_eval(value)))
    return value


def object_in(record: Fields, name: str) -> Fields:
    """Empty if there is none. Text that is not JSON is refused, since it may have held counts or labels."""
    value = parsed(record.get(name))
    if isinstance(value, str) and value.lstrip().startswith("{"):
        raise Refused(f"{name} is not valid JSON. A spreadsheet may have cut it short.")
    return as_object(value)


def list_of(value: Any) -> list[Any]:
    value = parsed(value)
    return value if isinstance(value, list) else [value] if value else []


def first(record: Fields, *names: str) -> Any:
    return next((record[name] for name in names if record.get(name) not in (None, "")), None)


def count_in(record: Fields, *names: str) -> int | None:
    return read_count(names[0], first(record, *names))


def time_of(value: Any) -> datetime | None:
    """These programs write UTC, and often leave the zone out."""
    try:
        time = read_time(value, "")
    except AmbiguousDate:
        raise Refused(
            f"{str(value)[:40]!r} could be day first or month first. Import the export as it was written."
        ) from None
    return time and time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)


def milliseconds(start: datetime | None, end: datetime | None) -> float | None:
    if not (start and end):
        return None
    elapsed = (end - start).total_seconds() * 1000
    return elapsed if 0 <= elapsed < 2**31 - 1 else None


def in_snake_case(record: Fields) -> Fields:
    return {_snake_case(name[:100]): value for name, value in record.items()}


@lru_cache(maxsize=1000)
def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
