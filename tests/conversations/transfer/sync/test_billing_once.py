from datetime import timedelta

import pytest
from django.db.models import Sum

from conversations.models import Conversation, Message
from costs.models import Charge, DailySpend
from tests.conversations.transfer.sync.conftest import NOON
from tests.support.claude import message

pytestmark = pytest.mark.services

REQUEST = {"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": "Hello"}]}


def record(api, **fields):
    call = {"user_id": "u", "response": message(), "created_at": NOON.isoformat(), **fields}
    assert api.post("/calls", call).status_code == 200
    return call["response"]["id"]


@pytest.mark.parametrize("first", ["live", "sync"])
@pytest.mark.parametrize("session", ["the conversation's id", "another", None])
@pytest.mark.parametrize("request_", [REQUEST, None], ids=["whole", "charge only"])
def test_a_call_that_was_also_recorded_live_is_billed_once(application, api, first, session, request_):
    chat = application.start()
    application.turn(chat)
    if first == "sync":
        application.sync()
    key = record(api, request=request_, session_id=str(chat) if session and "id" in session else session)

    for options in ([], ["--all"]):
        application.sync(*options)
        assert Charge.objects.get().key == key
        assert DailySpend.objects.aggregate(total=Sum("cost_nanos"))["total"] == 6_000_000
        assert Conversation.objects.aggregate(total=Sum("cost_nanos"))["total"] == 6_000_000
        assert [each.charge_id is None for each in Message.objects.filter(conversation=chat).current()] == [
            True,
            False,
        ]


def test_one_live_call_stands_for_only_one_of_two_rows_that_look_alike(application, api):
    for _ in range(2):
        application.turn(application.start())
    application.sync()
    record(api)
    application.sync()
    application.sync("--all")

    assert Charge.objects.count() == 2


@pytest.mark.parametrize(
    "difference",
    [
        {"user_id": "somebody else"},
        {"created_at": (NOON + timedelta(hours=1)).isoformat()},
        {"response": message(output_tokens=201)},
        {"response": message("Another reply."), "request": REQUEST, "session_id": "another"},
    ],
)
def test_another_call_is_billed_as_well(application, api, difference):
    record(api, **difference)
    application.turn(application.start())
    application.sync()

    assert Charge.objects.count() == 2


def test_a_summary_points_at_the_message_that_was_recorded_live(application, api):
    chat = application.start()
    _, reply = application.turn(chat)
    application.insert(
        "conversation_summaries", conversation_id=chat, summary="Hi.", covers_up_to_message_id=reply
    )
    record(api, request=REQUEST, session_id=str(chat))
    application.sync()

    assert Conversation.objects.get().summaries.get().covers == 2
