import pytest

from conversations.models import Conversation, Exchange, Message
from costs.models import Charge
from ctxkit import selects
from tests.support.chats import forgetful_chat


@pytest.mark.django_db
@pytest.mark.parametrize("model", [Conversation, Message, Exchange, Charge])
def test_values_are_those_that_the_orm_gives(model):
    forgetful_chat(turns=3)
    expected = list(map(list, model.objects.order_by("pk").values_list()))

    assert expected
    assert selects.Select(model).rows("%s = %s ORDER BY id", 1, 1) == expected


def test_a_long_list_is_given_in_parts(monkeypatch):
    monkeypatch.setattr(selects, "MOST_LISTED", 2)

    assert list(selects.lists("abc")) == [("(%s, %s)", ["a", "b"]), ("(%s)", ["c"])]
