"""What an operator's edit changes in other text."""

import pytest

from conversations.context import Corrections, StoredCorrection
from conversations.context.edits import operator_sentences, replacements


def edited(*edits):
    return Corrections.of(StoredCorrection(new, 0, old, tuple(replacements(old, new))) for old, new in edits)


@pytest.mark.parametrize(
    ("before", "after", "text", "corrected"),
    [
        ("My order is 48213", "Order 48231, a gift", "Wants 48213, not 482130.", "Wants 48231, not 482130."),
        ("The refund is $40", "The refund is $45", "$40, $40.50 and $400", "$45, $40.50 and $400"),
        ("My name is Sam", "Goes by Samira", "Sam has the same sample.", "Samira has the same sample."),
        ("My name is Sam", "My name is Sam Lee", "Sam Lee called.", "Sam Lee called."),
        (
            "I prefer window seats.",
            "I prefer aisle seats.",
            "Window open; likes window seats",
            "Window open; likes aisle seats",
        ),
        (
            "I am allergic to nuts",
            "I am allergic to fish",
            "Is allergic to nuts. Buys nuts.",
            "Is allergic to fish. Buys nuts.",
        ),
        ("I am not vegan.", "I am vegan.", "- User: I am not vegan.", "- User: I am vegan."),
        ("Delivery is on Monday", "Delivery is on Friday", "Call on Monday.", "Call on Monday."),
        ("The order is 48213", "The order is not known yet", "Has order 48213.", "Has order [removed]."),
        ("Order 48213 costs $40", "Order 48213", "The lamp is $40.", "The lamp is $40."),
        ("订单号是48213", "订单号是48231", "用户的订单48213已发货", "用户的订单48231已发货"),
        ("我叫张三", "我叫李四", "用户张三要退款", "用户李四要退款"),
    ],
)
def test_an_edit_replaces_what_it_changed_and_nothing_else(before, after, text, corrected):
    assert edited((before, after)).apply(text) == corrected


def test_the_later_of_two_corrections_of_one_value_wins_in_both():
    corrections = edited(("Order 48213", "Order 48231"), ("Gift 48213", "Gift 48299"))
    assert corrections.lines == ("Order 48299", "Gift 48299")
    assert corrections.apply("48213, 48231") == "48299, 48299"


def test_two_values_can_be_swapped():
    corrections = edited(("Order 11111", "Order 22222"), ("Ticket 22222", "Ticket 11111"))
    assert corrections.lines == ("Order 22222", "Ticket 11111")
    assert corrections.apply("order 11111, ticket 22222") == "Order 22222, Ticket 11111"


def test_an_operators_sentence_about_the_mistake_is_left_alone():
    own = "48213 was a typo for 48231."
    assert edited(("Is 48213", "Is 48231")).apply(f"Has 48213. {own}", [own]) == f"Has 48231. {own}"


def test_words_added_to_a_summary_without_full_stops_are_the_operators():
    base = "lamp shade " * 200
    assert operator_sentences(f"{base}and it is a gift", base) == ["and it is a gift"]
