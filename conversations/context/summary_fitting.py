"""Shortening a summary that is too long for its room, so that what operators wrote is cut last."""

from bisect import bisect_left
from collections.abc import Callable, Iterable

from conversations.context.source import StoredSummary

GAP_TOKENS = 2  # For the ellipsis before a sentence.
LONGEST_WORD = 40


def shortened_summary(summary: StoredSummary, room: int, reserve: int, count: Callable[[str], int]) -> str:
    """Operators' sentences may take all of `room`. The summary's beginning gets the rest, less `reserve`."""
    text, used = summary.text, 0
    if count(text) <= room - reserve:
        return text
    spans = []
    for sentence in summary.operator_sentences:
        size, start = count(sentence) + GAP_TOKENS, text.find(sentence)
        if start >= 0 and used + size <= room:
            spans.append(range(start, start + len(sentence)))
            used += size

    def with_beginning(length: int) -> str:
        return _joined(text, [range(_word_end(text, length)), *spans])

    limit = max(room - reserve, count(with_beginning(0)))
    too_long = bisect_left(range(len(text)), True, key=lambda at: count(with_beginning(at + 1)) > limit)
    return with_beginning(too_long)


def _word_end(text: str, length: int) -> int:
    """At most `length`, and not inside a word, where half an identifier would pass for the whole."""
    for end in range(length, max(length - LONGEST_WORD, 0), -1):
        if end == len(text) or text[end].isspace() or not text[end].isascii():
            return end
    return length if length > LONGEST_WORD else 0


def _joined(text: str, spans: Iterable[range]) -> str:
    """The parts of `text` in order, with an ellipsis for each gap."""
    parts, end = [], 0
    for span in sorted(filter(None, spans), key=lambda span: span.start):
        if span.stop > end:
            gap = text[end : span.start]
            parts += [" … " if gap.strip() else gap, text[max(span.start, end) : span.stop]]
            end = span.stop
    return "".join([*parts, "…" if parts and text[end:].strip() else ""]).strip()
