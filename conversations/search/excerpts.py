"""Shows a match in its surroundings."""

import re
from html import unescape
from itertools import islice

from django.utils.html import escape
from django.utils.safestring import SafeString

from conversations.search.folding import spans

MAX_MARKS = 50
BEFORE = 30
AFTER = 160

_TAG = re.compile("(<[^>]*>)")


def marked(text: str, query: str) -> SafeString:
    """`text` as HTML, with each match in a <mark>."""
    html, done = [], 0
    for start, end in islice(spans(text, query), MAX_MARKS if query else 0):
        if start >= done:  # Both halves of "ss" are the one letter ß.
            html += [escape(text[done:start]), f"<mark>{escape(text[start:end])}</mark>"]
            done = end
    return SafeString("".join([*html, escape(text[done:])]))


def marked_html(html: SafeString, query: str) -> SafeString:
    """Mark the matches between the tags of HTML that we rendered."""
    if not query:
        return html
    pieces = _TAG.split(html)
    pieces[::2] = [marked(unescape(text), query) for text in pieces[::2]]
    return SafeString("".join(pieces))


def excerpt(text: str, query: str) -> SafeString:
    """A line around the first match."""
    start, end = next(spans(text, query), (0, 0))
    opening = "…" if start > BEFORE else ""
    closing = "…" if len(text) > end + AFTER else ""
    return marked(opening + text[max(start - BEFORE, 0) : end + AFTER] + closing, query)
