"""The one place where outside text and JSON are made safe to store."""

import gc
import json
import math
import re
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator, StringConstraints
from pydantic_core import from_json

from ctxkit.errors import Refused

MAX_BODY_BYTES = 40_000_000
MAX_NESTING = 100
MAX_CONTAINERS = 2_000_000  # `{},` is three bytes in a body, and 140 once it is parsed and cleaned.
MAX_ID_LENGTH = 255

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_STRING = re.compile(r'"(?>[^"\\]++|\\.)*+"?')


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
    """Parse and `clean` JSON, or refuse it."""
    if _suits_quick_parser(document):
        # It refuses half a surrogate pair and any encoding but UTF-8. Its string cache would outlive erasure.
        with suppress(ValueError, TypeError):
            value = from_json(document, allow_inf_nan=False, cache_strings=False)
            if _is_shallow_and_finite(value):
                return value
    return _parse_and_clean(document)


def _suits_quick_parser(document: str | bytes) -> bool:
    if isinstance(document, str):
        has_nul, openings = "\\u0000" in document, map(document.count, "[{")
    else:
        has_nul, openings = b"\\u0000" in document, map(document.count, b"[{")
    return not has_nul and (len(document) <= MAX_CONTAINERS or sum(openings) <= MAX_CONTAINERS)


def _is_shallow_and_finite(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        if math.inf in level or -math.inf in level:  # As 1e999 is read.
            return False
        level = gc.get_referents(*level)  # The items of these lists and dicts, without a loop in Python.
        if not level:
            return True
    return False


def _parse_and_clean(document: str | bytes) -> Any:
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
