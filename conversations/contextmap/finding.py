"""Where a request holds what Find looks for. It reads the request, so it agrees with the one on show."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from conversations.context import text_of
from conversations.context.blocks import THINKING, as_json, blocks_of, kind_of
from conversations.context.record import Record
from conversations.search.folding import fold

Finder = Callable[[str], bool]

IN_MESSAGES, IN_SYSTEM, IN_TOOLS, IN_THINKING = "messages", "system prompt", "tools", "thinking"
IN_RECORD = "record"
# The request has it, but not by having remembered it.
ONLY_IN_NEXT = "next message only"


def any_part(phrase: str) -> Finder:
    wanted = fold(phrase)
    return lambda text: wanted in fold(text)


def place_in(
    request: dict[str, Any], has: Finder, records: Sequence[Record] = (), *, ends_with_next: bool = False
) -> str:
    """The first place that holds it. Empty if none does."""
    return next((place for place, text in _parts(request, records, ends_with_next) if has(text)), "")


def _parts(
    request: dict[str, Any], records: Sequence[Record], ends_with_next: bool
) -> Iterator[tuple[str, str]]:
    written = [record.text for record in records if record.text]
    contents = [message["content"] for message in request["messages"]]
    earlier = contents[:-1] if ends_with_next else contents
    yield from ((IN_MESSAGES, text_of(content)) for content in earlier if content not in written)
    for record in records:
        yield from ((title.lower(), "\n".join(lines)) for title, lines in record.sections.items())
    yield from ((IN_RECORD, text) for text in written)
    yield IN_SYSTEM, text_of(request.get("system") or "")
    yield from ((IN_TOOLS, as_json(tool)) for tool in request.get("tools") or [])
    thoughts = (block for content in contents for block in blocks_of(content) if kind_of(block) in THINKING)
    yield from ((IN_THINKING, str(block.get("thinking", ""))) for block in thoughts)
    if ends_with_next:
        yield ONLY_IN_NEXT, text_of(contents[-1])
