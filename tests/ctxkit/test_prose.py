import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxkit import prose

AWKWARD = [*string.printable, "\0", "\x85", "\xa0", "\u2028", "\u3000", "²", "中", "。"]
PIECES = st.sampled_from(["word", "Two words", "\n", "\n\n"]) | st.sampled_from(AWKWARD)


@settings(max_examples=500)
@given(st.lists(PIECES, max_size=8).map(lambda pieces: "a" + "".join(pieces)))
def test_text_reads_the_same_with_and_without_the_parser(text):
    assert prose.to_html(text) == prose.parsed(text)


@pytest.mark.parametrize("shape", ["a {0}b{0} c", "a{0}", "{0} a", "a\n{0}", "a{0}\nb", "a {0}{0}b{0}{0}"])
def test_no_character_is_taken_for_plain_where_it_is_markup(shape):
    for character in AWKWARD:
        text = shape.format(character)
        assert prose.to_html(text) == prose.parsed(text)


@pytest.mark.parametrize("text", ["a &amp; b", "a [b](https://example.com)", "a <https://example.com>"])
def test_entities_and_links_are_parsed(text):
    assert prose.to_html(text) == prose.parsed(text)


def test_plain_paragraphs_skip_the_parser(monkeypatch):
    monkeypatch.delattr(prose, "parsed")

    assert prose.to_html('Is 2 > 1?\nShe said "Yes"\n\n好。\n') == (
        "<p>Is 2 &gt; 1?<br>\nShe said &quot;Yes&quot;</p>\n<p>好。</p>\n"
    )
