"""The one place where outside text and JSON are made safe to store."""

import json
import math
import re
from typing import Annotated, Any

from pydantic import BeforeValidator, StringConstraints

from ctxkit.errors import Refused

MAX_BODY_BYTES = 40_000_000
MAX_NESTING = 100
MAX_CONTAINERS = 2_000_000  # `{},` is three bytes in a body, and 140 once it is parsed and cleaned.
MAX_ID_LENGTH = 255

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')


def _short_enough(value: Any) -> Any:
    """Pydantic's own message names the limit and not the length."""
    if isinstance(value, str) and len(value) > MAX_ID_LENGTH:
        raise ValueError(f"it has {len(value):,} characters; the limit is {MAX_ID_LENGTH}")
    return value


Label = Annotated[str, StringConstraints(max_length=MAX_ID_LENGTH), BeforeValidator(_short_enough)]
Identifier = Annotated[
    str, StringConstraints(min_length=1, max_length=MAX_ID_LENGTH), BeforeValidator(_short_enough)
]


def clean_text(text: str) -> str:
    """Replace NUL, which PostgreSQL refuses, and half a surrogate pair, which UTF-8 cannot hold."""
    if text.isascii() and "\x00" not in text:
        return text
    return _UNSTORABLE.sub("\ufffd", text)


def clean(value: Any, depth: int = 1) -> Any:
    """Return parsed JSON with `clean_text` applied to its keys and values."""
    if isinstance(value, str):
        return clean_text(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise Refused(f"JSON has no number {value}.")
    if not isinstance(value, dict | list):
        return value
    if depth > MAX_NESTING:
        raise _too_deep()
    if isinstance(value, list):
        return [clean(item, depth + 1) for item in value]
    return {clean_text(key): clean(item, depth + 1) for key, item in value.items()}


def loads(document: str | bytes) -> Any:
    try:
        if isinstance(document, bytes):
            document = document.decode(json.detect_encoding(document), "surrogatepass")
        _check_containers(document)
        return clean(json.loads(document))
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise Refused(f"Not valid JSON: {error}.") from None


def _check_containers(document: str) -> None:
    def openings(text: str) -> int:
        return text.count("{") + text.count("[")

    if openings(document) > MAX_CONTAINERS and (n := openings(_STRING.sub("", document))) > MAX_CONTAINERS:
        raise Refused(f"JSON holds {n:,} arrays and objects; the limit is {MAX_CONTAINERS:,}.", status=413)


def _too_deep() -> Refused:
    return Refused(f"JSON is nested {MAX_NESTING + 1} or more levels deep; the limit is {MAX_NESTING}.")
