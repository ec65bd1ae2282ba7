import pytest
from django.urls import reverse

from conversations.models import Conversation
from costs import budgets
from costs.models import Charge, Purpose
from tests.support.chats import saved_chat
from tests.support.people import signed_in_as

pytestmark = pytest.mark.django_db


@pytest.fixture
def url():
    conversation = saved_chat("My order is 48213.", "Noted.", "Which order?", "I have no record of one.")
    return reverse("assistant:try", args=[conversation.pk])


@pytest.fixture
def operator():
    return signed_in_as("operator")


def sent(claude):
    return [message["content"] for message in claude.requests[-1]["messages"]]


def test_a_trial_leaves_the_conversation_and_the_users_budget_alone(operator, url, claude):
    before = list(Conversation.objects.values())
    claude.reply("It is <b>48213</b>.")

    page = operator.post(url, {"message": "Well?", "strategy": "last_turns", "max_turns": 2}).text

    assert sent(claude) == ["Which order?", "I have no record of one.", "Well?"]
    assert "It is &lt;b&gt;48213&lt;/b&gt;." in page
    assert "2 dropped, 2 sent" in page
    assert list(Conversation.objects.values()) == before
    assert Charge.objects.get().purpose == Purpose.TRIAL
    assert budgets.check_user("u").user.today.spent == 0


def test_a_turn_is_sent_again_and_shown_beside_the_real_reply(operator, url, claude):
    page = operator.post(url, {"turn": 2, "strategy": "full"}).text

    assert sent(claude) == ["My order is 48213.", "Noted.", "Which order?"]
    assert "I have no record of one." in page


def test_a_link_fills_in_the_form_and_calls_nobody(operator, url, claude):
    assert "from a link</textarea>" in operator.get(url, {"message": "from a link"}).text
    assert not claude.requests


@pytest.mark.parametrize(
    ("form", "reason"),
    [({}, "Write a message"), ({"turn": 9}, "no turn 9"), ({"message": "Hi"}, "Claude answered 400")],
)
def test_what_went_wrong_is_shown(operator, url, claude, form, reason):
    claude.fail(400)

    assert reason in operator.post(url, form).text


def test_without_a_key_the_page_says_how_to_set_one(operator, url):
    assert "Set ANTHROPIC_API_KEY" in operator.get(url).text
    assert "Set ANTHROPIC_API_KEY" in operator.post(url, {"message": "Hi"}).text


def test_a_viewer_cannot_spend_money(url, claude):
    assert signed_in_as("viewer").post(url, {"message": "Hi"}).status_code == 403
