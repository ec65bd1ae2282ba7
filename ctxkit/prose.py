"""Markdown from users and models, as HTML that is safe to show."""

from markdown_it import MarkdownIt

from ctxkit.caches import Cache

# Without the image rule a remote picture is a link, so reading a transcript contacts nobody.
_parser = MarkdownIt("js-default", {"breaks": True}).disable("image")
_rendered: Cache[str, str] = Cache(max_bytes=20_000_000)


def to_html(text: str) -> str:
    return _rendered.get_or_set(text, lambda: _render(text))


def _render(text: str) -> str:
    tokens = _parser.parse(text)
    for token in tokens:
        # The Content-Security-Policy refuses the style attributes that align table cells.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).replace("text-align:", "align-")
    return str(_parser.renderer.render(tokens, _parser.options, {}))
