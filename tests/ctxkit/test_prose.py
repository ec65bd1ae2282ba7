import pytest

from ctxkit import caches, prose


@pytest.mark.parametrize(
    ("text", "html"),
    [
        (
            'Is 2 > 1?\nShe said "Yes"\n\n好。\n',
            "<p>Is 2 &gt; 1?<br>\nShe said &quot;Yes&quot;</p>\n<p>好。</p>\n",
        ),
        ("a &amp; *b*", "<p>a &amp; <em>b</em></p>\n"),
        ("a [b](https://example.com)", '<p>a <a href="https://example.com">b</a></p>\n'),
        ("a <https://example.com>", '<p>a <a href="https://example.com">https://example.com</a></p>\n'),
    ],
)
def test_paragraphs_entities_and_links_are_rendered(text, html):
    assert prose.to_html(text) == html


def test_text_is_rendered_once_and_is_dropped_from_the_cache_after_an_erasure(db):
    first = prose.to_html("My order is *48213*.")
    assert prose.to_html("My order is *48213*.") is first

    caches.clear_everywhere()
    caches.refresh()

    assert prose.to_html("My order is *48213*.") is not first
