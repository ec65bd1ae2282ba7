import pytest

from conversations.context import keywords


def test_keywords_are_split_as_people_type_them():
    typed = ' PostgreSQL|Postgres, $1,200;"row locks"，事务、退款,, 3,4, PostgreSQL|Postgres'
    assert keywords.parse(typed) == ["PostgreSQL|Postgres", "$1,200", "row locks", "事务", "退款", "3", "4"]


@pytest.mark.parametrize(
    ("keyword", "text", "is_found"),
    [
        ("postgresql|postgres", "We chose Postgres.", True),
        ("transaction", "It has transactions.", True),
        ("row locks", "Row\n  locks", True),
        ("1200", "It costs $1,200.", True),
        ("事务", "因为它支持事务。", True),
        ("c++", "Written in C++.", True),
        ("48", "Order 48213", False),
        ("213", "Order 48213", False),
        ("now", "I know.", False),
    ],
)
def test_a_keyword_is_found_in_any_case_but_not_inside_another_word(keyword, text, is_found):
    assert keywords.score(text, keyword).found == ([keyword] if is_found else [])
