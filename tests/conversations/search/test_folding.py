import sys
import unicodedata
from unittest.mock import patch

import pytest
from django.utils.safestring import SafeString
from hypothesis import given
from hypothesis import strategies as st

from conversations import unicode
from conversations.search.excerpts import excerpt, marked, marked_html
from conversations.search.folding import MAX_GROWTH, fold, searchable, spans

texts = st.text("aAxX ß订单🙂é%", max_size=8)


@given(texts, texts.filter(bool))
def test_stretching_wide_characters_neither_adds_nor_loses_a_match(text, query):
    assert (searchable(query) in searchable(text)) == (fold(query) in fold(text))


@pytest.mark.parametrize(
    ("text", "query", "html"),
    [
        ("Order AB12, ab12", "b1", "Order A<mark>B1</mark>2, a<mark>b1</mark>2"),
        ("Große Straße 5", "STRASSE", "Große <mark>Straße</mark> 5"),
        ("ß, then ﬁve", "five", "ß, then <mark>ﬁve</mark>"),
        ("un cafe\u0301 noir", "CAFÉ", "un <mark>cafe\u0301</mark> noir"),
        ("订单号４８２１３。", "821", "订单号４<mark>８２１</mark>３。"),
        ("Maß", "s", "Ma<mark>ß</mark>"),
        ("<b>&</b>", "<b>", "<mark>&lt;b&gt;</mark>&amp;&lt;/b&gt;"),
        ("<b>", "", "&lt;b&gt;"),
    ],
)
def test_a_match_is_marked_where_it_was_written(text, query, html):
    assert marked(text, query) == html


def test_marking_html_leaves_its_tags_and_entities_whole():
    html = SafeString('<a href="/amp">R&amp;D amp</a>')
    assert marked_html(html, "amp") == '<a href="/amp">R&amp;D <mark>amp</mark></a>'
    assert marked_html(html, "r&d") == '<a href="/amp"><mark>R&amp;D</mark> amp</a>'


def test_an_excerpt_is_one_line_around_the_first_match():
    line = excerpt("é" * 5000 + " needle " + "b" * 5000, "NEEDLE")
    assert line == "…" + "é" * 29 + " <mark>needle</mark> " + "b" * 159 + "…"


@given(
    st.text("aI e\u0301\u0323\u0307ßｶﾞ订，😀\u1100\u1161\u11a8\u0b47\u0b3e\u0f73", max_size=25),
    st.integers(3, 6),
)
def test_where_a_text_is_cut_into_pieces_changes_nothing(text, piece):
    def results():
        return searchable(text), list(spans(text, "ss")), list(spans(text, "订,"))

    whole = results()
    with patch.object(unicode, "PIECE", piece):
        assert unicode.normalized(text) == unicodedata.normalize("NFKC", text)
        assert results() == whole


def test_no_character_grows_by_more_than_the_overlap_of_pieces_allows():
    changed = (each for each in map(chr, range(sys.maxunicode)) if unicodedata.decomposition(each))
    assert max(map(len, map(searchable, changed))) == MAX_GROWTH
