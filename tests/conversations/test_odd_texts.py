"""Odd texts take time in step with their size. These count the work; `benchmarks.odd_texts` times it."""

import re
import unicodedata
from datetime import date
from unittest.mock import Mock, patch
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it.parser_inline import ParserInline

from conversations import patterns, unicode
from conversations.context import count_text, has_secret, mask, secrets, tokens
from conversations.lab import mentions
from conversations.summaries import prompts, reading
from ctxkit import prose
from ctxkit.templatetags.kit import truncatechars
from tests.support.chats import saved_chat
from tests.support.odd_texts import PATHS, TEXTS


@pytest.fixture
def normalised(monkeypatch):
    """The length of each text that is given to `unicodedata.normalize`."""
    lengths, normalize = [], unicodedata.normalize
    monkeypatch.setattr(
        unicodedata, "normalize", lambda form, text: lengths.append(len(text)) or normalize(form, text)
    )
    return lengths


@pytest.mark.parametrize("path", PATHS)
def test_no_path_normalises_a_long_run_of_marks_at_once(normalised, path):
    PATHS[path](TEXTS["marks"](3000))
    assert max(normalised, default=0) < 2 * unicode.PIECE


def test_no_page_normalises_a_long_run_of_marks_at_once(db, admin_client, normalised):
    marks = TEXTS["marks"](20_000)
    chat = saved_chat(marks, f"{marks} needle", marks, tools=[{"name": "find", "description": marks}])
    url = chat.get_absolute_url()
    for page in (f"{url}?q=needle", f"{url}context/?find=needle", "/conversations/?q=needle"):
        assert admin_client.get(page, follow=True).status_code == 200
    assert max(normalised) < 3000
    assert sum(normalised) < 100 * len(marks)


@pytest.mark.parametrize(
    ("text", "shown"), [("abc", "abc"), ("abcdef", "abcd…"), ("a" * 99, "aaaa…"), ("x" + "\u0332" * 99, "…")]
)
def test_a_truncated_text_says_so(text, shown):
    assert truncatechars(text, 5).endswith(shown)
    assert len(truncatechars(text, 5)) <= 21


@given(st.text("ab 1。\n", max_size=40), st.integers(1, 9))
def test_searching_in_windows_finds_what_one_search_does(text, window):
    with patch.object(patterns, "WINDOW", window), patch.object(patterns, "OVERLAP", 5):
        for pattern in map(re.compile, [r"\ba{1,3}\b", r"(?<=a)b(?!1)", r"\d ?$", r"(?<=。)|\n"]):
            assert list(patterns.split(pattern, text)) == pattern.split(text)
            assert patterns.sub(pattern, lambda match: "#", text) == pattern.sub("#", text)


def test_a_secret_is_found_on_the_edge_of_a_window_and_no_search_reads_more_than_one(monkeypatch):
    pattern = Mock(wraps=secrets.cards._NUMBER)
    monkeypatch.setattr(secrets.cards, "_NUMBER", pattern)
    filler = "\t" * (patterns.WINDOW - 8)
    assert mask(f"{filler}4111 1111 1111 1111{filler}") == f"{filler}[secret]{filler}"
    windows = [stop - start for _, start, stop in (call.args for call in pattern.finditer.call_args_list)]
    assert max(windows) == patterns.WINDOW + patterns.OVERLAP


def test_ordinary_words_that_hold_a_hint_run_no_rule():
    text = "The passenger's shipping code is in the keyboard's upward tokens."
    assert (secrets._HINTS.found_in(text), has_secret(text)) == (set(), False)


def test_a_prompt_that_changed_in_one_place_is_counted_only_there(monkeypatch):
    rules = "".join(f"Rule {number}:  \n\n\n" + "Be kind. " * 30 + " \n\n" for number in range(30))
    encode = tokens._encoding().encode_ordinary
    assert count_text(f"It is 9:00.\n\n{rules}") == len(encode(f"It is 9:00.\n\n{rules}"))
    encoding = Mock(wraps=tokens._encoding())
    monkeypatch.setattr(tokens, "_encoding", lambda: encoding)

    assert count_text(f"It is 10:15.\n\n{rules}") == len(encode(f"It is 10:15.\n\n{rules}"))
    assert encoding.encode_ordinary.call_count == 1


def test_a_very_long_message_is_counted_a_few_times_as_it_is_cut_into_chunks(monkeypatch):
    monkeypatch.setattr(prompts, "CHUNK_TOKENS", 100)
    monkeypatch.setattr(reading, "count_text", counting := Mock(wraps=count_text))
    text = TEXTS["prose"](100_000)
    chunks = list(reading.chunks([reading.Passage(UUID(int=0), 0, "user", date(2026, 1, 1), text)]))
    assert "".join(part.text for chunk in chunks for part in chunk) == text
    assert sum(len(call.args[0]) for call in counting.call_args_list) < 5 * len(text)


def test_open_brackets_are_shown_without_a_search_for_links_from_each():
    with patch.object(ParserInline, "skipToken", side_effect=AssertionError):
        assert prose.to_html("*a* " + "[" * 500) == f"<p><em>a</em> {'[' * 500}</p>\n"


def test_a_text_too_long_for_markdown_is_shown_as_it_is():
    assert prose.to_html("<*a*>" * 30_000) == f"<pre>{'&lt;*a*&gt;' * 30_000}</pre>"


@pytest.mark.parametrize("text", [TEXTS["thousands"](400_000), "٣" * 400_000 + "x"], ids=["commas", "Arabic"])
def test_the_lab_reads_on_past_an_endless_number(text):
    """Read again from each of its digits, it would take hours."""
    found = mentions.MentionFinder([], []).mentions(f"{text} AB12")
    assert list(found)[-1].text == "AB12"
