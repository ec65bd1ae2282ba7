"""Other programs' exports, recognised record by record. Each module here that is in `FORMATS` reads one.

`matches` looks only at a record's keys where it can, so that it also knows a CSV header. `read` yields
conversations, calls or lone messages, or a `Part` of something that is spread over the file.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from conversations.formats.files.base import Fields, Found, Problem, Warn
from conversations.formats.files.exports import (
    chatgpt,
    claude_ai,
    claude_code,
    helicone,
    langchain,
    langfuse,
    langsmith,
    librechat,
    litellm,
    otlp,
    phoenix,
    sharegpt,
    vercel,
)
from conversations.formats.files.exports.spool import FAULTS, Part, Spool, cause_of


class Format(Protocol):
    NAME: str

    def matches(self, record: Fields) -> bool: ...
    def read(self, record: Fields) -> Iterator[Fields | Part]: ...


# The first that matches a record reads it.
FORMATS: tuple[Format, ...] = (
    otlp,
    phoenix,
    langsmith,
    litellm,
    helicone,
    langfuse,
    claude_code,
    claude_ai,
    chatgpt,
    librechat,
    sharegpt,
    langchain,
    vercel,
)
# Where a log in some other format may keep the reply to its `messages`.
_REPLIES = ("response", "output", "completion", "choices", "answer", "reply")


def format_of(record: Fields) -> Format | None:
    """None for ctxadmin's own records, and for those that nothing knows."""
    if "ctxadmin" in record:
        return None
    return next((each for each in FORMATS if each.matches(record)), None)


def is_message(value: Any) -> bool:
    """Whether this is a message in a form that has no `role`."""
    return langchain.is_message(value) or sharegpt.is_message(value)


def convert(
    items: Iterable[Found | Problem], spool: Spool, member: str, warn: Warn
) -> Iterator[Found | Problem]:
    for item in items:
        if isinstance(item, Problem) or not (found := format_of(item.fields)):
            if isinstance(item, Found) and "messages" in item.fields:
                warn(f"A conversation's `{name}` is not read." for name in _REPLIES if item.fields.get(name))
            yield item
            continue
        try:
            for each in found.read(item.fields):
                if isinstance(each, Part):
                    spool.add(each, item.line, member)
                    continue
                warn(dict.fromkeys(each.pop("warnings", ())))
                if each:
                    yield Found(item.line, each, item.share)
        except FAULTS as error:
            yield Problem(item.line, f"{_name(found, item.fields)}: {cause_of(error)}")


def _name(found: Format, record: Fields) -> str:
    """Many exports are one long line, so a line number alone would not find the record."""
    given = next(filter(None, map(record.get, ("id", "uuid", "conversationId", "request_id"))), None)
    return f"{found.NAME} record {str(given)[:60]!r}" if given else found.NAME
