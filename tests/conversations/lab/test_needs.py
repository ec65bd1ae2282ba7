import ast
from pathlib import Path

import pytest

from conversations.lab import mentions, needs
from conversations.lab.needs import Needs


def needed(said, reply, fixed=""):
    """What `reply` needs from a user's message two turns before it."""
    found = Needs(["user", "assistant"] * 2, [said, "Noted.", "And then?", reply], fixed)
    return [(need.kind, need.text) for need in found.of(range(3, 4), answered=2)]


@pytest.mark.parametrize(
    ("said", "reply", "kind", "text"),
    [
        ("My order is #48213.", "Order 48213 has shipped.", "identifier", "48213"),
        ("It is ord-77-a1", 'track {"id": "ORD-77-A1"}', "identifier", "ord-77-a1"),
        ("The code is ZFAXYQ", "Booking ZFAXYQ is cancelled.", "identifier", "ZFAXYQ"),
        ("Write to a.b@example.com.", "Sent to a.b@example.com.", "identifier", "a.b@example.com"),
        ("我的订单号是４８２１３。", "您的订单48213已发货。", "identifier", "48213"),
        ('{"total": 1200.0}', "That comes to $1,200.", "amount", "1200.0"),
        ('{"fee": 45}', "The fee is €45.", "amount", "45"),
        ("预算是350元", "不超过¥350", "amount", "350元"),
        ("I fly on May 20th.", 'search {"date": "2024-05-20"}', "date", "May 20th"),
        ('{"at": "2024-03-05T10:00:00Z"}', "It left on 5 March.", "date", "2024-03-05"),
        ("我5月20日出发", "See you on May 20.", "date", "5月20日"),
        ("I am flying to Zürich soon.", "Zürich is cold now.", "name", "Zürich"),
        ('{"city": "Z\\u00fcrich"}', "Welcome to Zürich.", "name", "Zürich"),
        ("你好，我叫张伟。", "好的张伟，再见。", "name", "张伟"),
    ],
)
def test_a_reply_needs_what_it_reuses_in_any_spelling(said, reply, kind, text):
    assert needed(said, reply) == [(kind, text)]


@pytest.mark.parametrize(
    ("said", "reply"),
    [
        ("My order is 48213.", "Order 482130 or 4821 has shipped."),
        ("Pick 2 of the 12 options.", "Option 2 of 12."),
        ("It was in 2024, at 10:30, on the 3rd.", "In 2024 at 10:30 on the 3rd."),
        ("Is there a 24-hour rule? It takes 3-5 days.", "The 24-hour rule takes 3-5 days."),
        ("I want the Economy seat, as economy is cheap.", "You have an Economy seat."),
        ("Please come on Monday.", "Please wait until Monday."),
    ],
)
def test_what_recurs_by_chance_is_not_a_need(said, reply):
    assert needed(said, reply) == []


def test_a_fact_in_the_system_prompt_is_not_needed_from_the_history():
    assert needed("Is it $30?", "It is $30.", fixed="Insurance costs 30 dollars.") == []


def test_a_fact_in_the_question_being_answered_is_not_counted():
    found = Needs(
        ["user", "assistant"] * 2, ["Order 48213", "Got 48213.", "Where is 48213?", "48213 is here."], ""
    )
    assert found.of(range(1, 2), answered=0) == found.of(range(3, 4), answered=2) == []


def test_a_fact_is_held_by_any_message_that_says_it_or_by_text_that_a_strategy_wrote():
    texts = ["Order 48213", "Got 48213.", "Thanks", "Welcome", "Which order?", "48213"]
    found = Needs(["user", "assistant"] * 3, texts, "")
    [need] = found.of(range(5, 6), answered=4)
    assert need.said_at == 1
    assert found.is_held(need, [range(1), range(4, 5)], [])
    assert found.is_held(need, [range(1, 5)], [])
    assert found.is_held(need, [range(2, 5)], ["Key facts\n- order number 48213"])
    assert not found.is_held(need, [range(2, 5)], ["- parcel 9482135"])


def test_the_measure_imports_nothing_from_the_engine_that_it_judges():
    for module in (mentions, needs):
        nodes = ast.walk(ast.parse(Path(module.__file__).read_text()))
        imported = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        assert not [name for name in imported if name.startswith("conversations.context")]
