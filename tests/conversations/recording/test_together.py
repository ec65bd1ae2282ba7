"""Calls that arrive at the same moment, each on a database connection of its own."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from threading import Barrier

import pytest
from django.db import connection

from conversations.models import Conversation, Message
from tests.conftest import ApiClient
from tests.conversations.recording.bots import Chat, call, calls_of, first_sent, numbered

pytestmark = pytest.mark.django_db(transaction=True)


def send_together(api_key, calls):
    ready = Barrier(len(calls))

    def send(call):
        client = ApiClient(headers={"Authorization": f"Bearer {api_key}"})
        try:
            ready.wait()
            return client.post("/calls", call).json()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(send, calls))


def test_one_call_sent_six_times_at_once_is_stored_once(api, api_key):
    answers = send_together(api_key, calls_of(numbered(1)) * 6)

    assert sorted(each["duplicate"] for each in answers) == [False] + [True] * 5
    assert (Message.objects.count(), api.get("/spend").json()["total_usd"]) == (2, "0.006")


@pytest.mark.parametrize(("window", "session_id"), [(None, "s"), (2, "s"), (None, None)])
def test_the_calls_of_one_new_chat_may_all_come_at_once(api, api_key, window, session_id):
    said, chat = numbered(6), Chat(api)
    answers = send_together(api_key, calls_of(said, window=window, session_id=session_id))

    [chat.id] = {each["conversation_id"] for each in answers}
    assert chat.said == said
    assert chat.dropped == [list(range(first_sent(at, window))) for at in range(1, 12, 2)]
    assert Conversation.objects.get().cost_nanos == 36_000_000
    assert api.get("/spend").json()["total_usd"] == "0.036"


def test_each_of_many_users_calls_gets_its_own_answer(api, api_key):
    calls = [call([f"I am {n}."], "Hello.", user_id=f"u{n}") for n in range(8)]
    for n, each in enumerate(calls):
        each["response"]["usage"] = {"input_tokens": 0, "output_tokens": 1000 * (n + 1)}
    answers = send_together(api_key, calls)

    assert [Decimal(each["cost_usd"]) for each in answers] == [Decimal("0.015") * (n + 1) for n in range(8)]
    owners = [Conversation.objects.get(pk=each["conversation_id"]).user_id for each in answers]
    assert owners == [f"u{n}" for n in range(8)]
