"""Markdown from users and models, as HTML that is safe to show."""

import re
from html import escape
from itertools import accumulate

from markdown_it import MarkdownIt

from ctxkit.caches import Cache

MAX_CHARACTERS = 100_000
MAX_BRACKET_DEPTH = 10

# Without the image rule a remote picture is a link, so reading a transcript contacts nobody.
_parser = MarkdownIt("js-default", {"breaks": True}).disable("image")
_parser_without_links = MarkdownIt("js-default", {"breaks": True}).disable(["image", "link", "reference"])
_rendered: Cache[str, str] = Cache(max_bytes=20_000_000)


def to_html(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        return f"<pre>{escape(text)}</pre>"
    return _rendered.get_or_set(text, lambda: _render(text))


def _render(text: str) -> str:
    # Looking for a link reads on through every bracket that is open, which is slow when hundreds are.
    tokens = (_parser if _bracket_depth(text) <= MAX_BRACKET_DEPTH else _parser_without_links).parse(text)
    for token in tokens:
        # The Content-Security-Policy refuses the style attributes that align table cells.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).replace("text-align:", "align-")
    return str(_parser.renderer.render(tokens, _parser.options, {}))


def _bracket_depth(text: str) -> int:
    steps = (1 if bracket == "[" else -1 for bracket in re.findall(r"[][]", text))
    return max(accumulate(steps, lambda depth, step: max(depth + step, 0)), default=0)
