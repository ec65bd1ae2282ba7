"""Tags, from any of the forms that they may come in. A tag that cannot be kept never costs the call."""

import json
from collections.abc import Iterator
from typing import Any

MAX_TAGS = 32
MAX_LENGTH = 255
BARE_WORD = "true"  # Not empty, which stands for a call that lacks the tag.

_MAX_WARNINGS = 5


def read(given: Any) -> tuple[dict[str, str], list[str]]:
    """The tags, and a sentence on each that was left out."""
    tags: dict[str, str] = {}
    warnings: list[str] = []
    lost = 0
    for key, value in pairs(given):
        text = json.dumps(value) if isinstance(value, int | float) else value
        if fault := _fault(key, text, tags):
            lost += 1
            if lost <= _MAX_WARNINGS:
                warnings.append(f"The tag {key[:40]!r} was left out: {fault}.")
        else:
            tags[key] = text
    if lost > _MAX_WARNINGS:
        warnings.append(f"In all, {lost:,} tags were left out.")
    return tags, warnings


def pairs(given: Any) -> Iterator[tuple[str, Any]]:
    """Each key with its value, before any limit is applied."""
    if isinstance(given, str):
        given = given.split(",")
    for item in given if isinstance(given, list) else [given]:
        if isinstance(item, dict):
            yield from ((str(key), value) for key, value in item.items() if value is not None)
        elif isinstance(item, str):
            key, colon, value = item.partition(":")
            if item.strip():
                yield key.strip(), value.strip() if colon else BARE_WORD
        elif isinstance(item, int | float):
            yield json.dumps(item), BARE_WORD
        elif item is not None:
            yield str(item), item


def _fault(key: str, value: Any, tags: dict[str, str]) -> str:
    if not isinstance(value, str):
        return "it is not text, a number or a boolean"
    if not key:
        return "it has no key"
    if (length := max(len(key), len(value))) > MAX_LENGTH:
        return f"its key or value has {length:,} characters; the limit is {MAX_LENGTH}"
    if tags.get(key, value) != value:
        return "it came again with another value"
    if key not in tags and len(tags) == MAX_TAGS:
        return f"the limit is {MAX_TAGS} tags"
    return ""
