"""Messages that the sender cut short."""

import json

import pytest

from conversations.formats.otlp.receipts import Reason
from conversations.formats.otlp.reports import CUT
from conversations.models import Conversation, Exchange
from costs.models import Charge
from tests.conversations.recording.bots import talk
from tests.conversations.recording.otlp.spans import chat, receive
from tests.conversations.recording.otlp.test_receiving import llm, said
from tests.conversations.recording.otlp.test_tracers import bot  # noqa: F401
from tests.support.claude import message

TEXTS = [
    "My order number is 48213. " + "It was a lamp. " * 8,
    "I have found it. " + "It is on its way. " * 8,
    "Does it come in green? " + "I do like green. " * 8,
    "It does. " + "We have it in stock. " * 8,
    "Then cancel my order, as I said earlier.",
    "Could you tell me your order number?",
    "I gave it to you already.",
    "I am sorry about that.",
]


def assert_whole_and_unflagged(api):
    conversation = Conversation.objects.get()
    assert (conversation.messages.count(), conversation.message_count, conversation.forgot) == (8, 8, False)
    calls = api.get(f"/conversations/{conversation.pk}/exchanges").json()["items"]
    assert [each["dropped"] for each in calls] == [[]] * 4
    assert calls[-1]["details"]["content_cut"]


@pytest.mark.parametrize("limit", [330, 420, 520, 700])
def test_history_that_the_sdk_left_out_is_no_sign_of_forgetting(bot, api, limit):  # noqa: F811
    bot.trace_with("sdk", max_content_bytes=limit)
    for end in (1, 3, 5, 7):
        bot.call(message(TEXTS[end]), talk(*TEXTS[:end]), system="You answer for a shop that sells lamps.")
    bot.export("apart")

    assert_whole_and_unflagged(api)
    assert said()[1::2] == TEXTS[1::2]


def test_replies_are_kept_where_a_limit_on_values_broke_the_history(api):
    for end in (1, 3, 5, 7):
        sent = {"gen_ai.input.messages": json.dumps(talk(*TEXTS[:end]))[:300], "session.id": "s"}
        receipt = receive(chat(*TEXTS[: end + 1], **sent))

    assert_whole_and_unflagged(api)
    assert said()[1::2] == TEXTS[1::2]
    assert said()[2].startswith(CUT)
    assert receipt.reasons == {Reason.NO_USER: 1, Reason.CUT_CONTENT: 1}


def test_flat_messages_that_were_cut_are_marked_and_stored_once(api):
    for end in (1, 3, 5, 7):
        sent = talk(*TEXTS[:end])
        flat = {
            f"llm.input_messages.{index}.message.{name}": value[:100]
            for index, each in enumerate(sent)
            for name, value in each.items()
        }
        receive(llm(reply=TEXTS[end][:100], **flat, **{"input.value": json.dumps({"messages": sent})[:100]}))

    assert_whole_and_unflagged(api)
    assert said() == [*(f"{text[:100]} {CUT}" for text in TEXTS[:4]), *TEXTS[4:]]


def test_a_cut_call_with_no_session_is_spend_alone(db):
    receive(chat("Hi", "Hello.", **{"gen_ai.input.messages": '[{"role": "us'}))

    assert (Charge.objects.count(), Exchange.objects.count()) == (1, 0)
