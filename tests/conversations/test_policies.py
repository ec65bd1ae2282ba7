import pytest

from conversations.models import Policy
from tests.support.chats import order_chat
from tests.support.people import signed_in_as

FORM = {"name": "Short", "strategy": "last_turns", "placement": "system", "summary_model": "claude-haiku-4-5"}


@pytest.fixture
def operator(db):
    return signed_in_as("operator")


def sent(api, chat):
    return api.post(f"/conversations/{chat.pk}/context", {"message": "Hi"}).json()["fates"].count("sent")


def test_a_policy_is_made_assigned_edited_and_deleted(api, operator):
    chat, other = order_chat(), order_chat()
    operator.post("/policies/new/", FORM | {"max_turns": 3})
    short = Policy.objects.get(name="Short")
    operator.post(f"/conversations/{chat.pk}/policy/", {"policy": short.pk})
    assert (sent(api, chat), sent(api, other)) == (4, 80)

    operator.post(f"/policies/{short.pk}/", FORM | {"max_turns": 4})
    assert sent(api, chat) == 6
    operator.post(f"/policies/{short.pk}/delete/")
    assert sent(api, chat) == 80


def test_there_is_always_one_default(api, operator):
    operator.post("/policies/new/", FORM | {"max_turns": 3})
    short = Policy.objects.get(name="Short")
    operator.post(f"/policies/{short.pk}/default/")

    assert (
        "Make another policy the default" in operator.post(f"/policies/{short.pk}/delete/", follow=True).text
    )
    assert list(Policy.objects.filter(is_default=True)) == [short]
    assert sent(api, order_chat()) == 4


@pytest.mark.parametrize(
    "wrong", [{"name": "Standard"}, {"strategy": "psychic"}, {"token_budget": 0}, {"max_turns": 10**12}]
)
def test_a_bad_setting_is_shown_at_its_field(operator, wrong):
    page = operator.post("/policies/new/", FORM | wrong)
    assert page.context["form"].errors.keys() == wrong.keys()
    assert Policy.objects.count() == 1
