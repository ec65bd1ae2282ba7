"""Markdown from users and models, as HTML that is safe to show."""

import re

from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml

# Without the image rule a remote picture is a link, so reading a transcript contacts nobody.
_parser = MarkdownIt("js-default", {"breaks": True}).disable("image")

# Lines that start with a letter, end without a space, and hold no character that starts inline markup.
_PLAIN = re.compile(r"(?:[^\W\d_][^\\`*_\[<&~|\r\n\0]*+(?<!\s)(?:\n++|\Z))++")


def to_html(text: str) -> str:
    """Most messages are plain paragraphs, which need no parser."""
    return _paragraphs(text) if _PLAIN.fullmatch(text) else parsed(text)


def parsed(text: str) -> str:
    tokens = _parser.parse(text)
    for token in tokens:
        # The Content-Security-Policy refuses the style attributes that align table cells.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).replace("text-align:", "align-")
    return str(_parser.renderer.render(tokens, _parser.options, {}))


def _paragraphs(text: str) -> str:
    paragraphs = re.split(r"\n\n+", escapeHtml(text).rstrip("\n"))
    return "".join("<p>{}</p>\n".format(lines.replace("\n", "<br>\n")) for lines in paragraphs)
