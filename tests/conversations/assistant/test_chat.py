import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from conversations.assistant import answering, locking
from conversations.context import STRATEGIES, Settings, text_of
from conversations.formats.records import MessageIn
from conversations.models import Conversation
from conversations.recording import writer
from conversations.summaries import rolling
from costs.models import Budget, Charge, Refusal
from ctxkit.errors import Refused
from ctxkit.models import Job
from tests.support.chats import saved_chat
from tests.support.claude import Answer, message

pytestmark = pytest.mark.django_db

NO_WAIT = {"retry-after-ms": "1"}
CALL = {"type": "tool_use", "id": "t1", "name": "find_order", "input": {"number": 48213}}
RESULT = {"type": "tool_result", "tool_use_id": "t1", "content": "In Leeds. " * 400}
LONG = [f"Message {number} is about order {48000 + number}. " * 12 for number in range(40)]


def chat(api, conversation, text="Where is it?", **settings):
    return api.post(f"/conversations/{conversation.pk}/chat", {"message": text, **settings})


def transcript(conversation):
    return [each.body for each in conversation.messages.current()]


def test_a_turn_is_stored_with_its_charge_and_its_call(api, claude):
    conversation = saved_chat("My order is 48213.", "Noted.", system_prompt="Be brief.")
    claude.reply("In Leeds.")

    assert chat(api, conversation).json() == {
        "reply": "In Leeds.",
        "content": [{"type": "text", "text": "In Leeds."}],
        "stop_reason": "end_turn",
        "input_tokens": 1000,
        "output_tokens": 200,
        "cost_usd": "0.006",
        "context_truncated": False,
    }
    conversation.refresh_from_db()
    assert transcript(conversation)[2:] == ["Where is it?", [{"type": "text", "text": "In Leeds."}]]
    assert (conversation.cost_nanos, conversation.answering_until) == (6_000_000, None)
    assert conversation.messages.current().last().charge == Charge.objects.get(purpose="chat", user_id="u")
    assert conversation.exchanges.get().held_count == 3
    assert text_of(claude.requests[0]["system"]) == "Be brief."


def test_the_call_records_what_the_strategy_dropped(api, claude):
    conversation = saved_chat("a", "b", "c", "d", "e", "f")

    assert chat(api, conversation, strategy="last_turns", max_turns=2).json()["context_truncated"]
    assert api.get(f"/conversations/{conversation.pk}/exchanges").json()["items"][0]["dropped"] == [
        0,
        1,
        2,
        3,
    ]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    "ending",
    [[], ["Yes", "Yes"], ["Hello?"], ["Find it", [CALL]], ["Find it", [CALL], [RESULT]], ["", ""]],
    ids=["plain", "repeats", "unanswered", "open call", "long result", "empty"],
)
def test_exactly_two_messages_are_added_whatever_the_context_holds(claude, strategy, ending):
    conversation = saved_chat(*LONG, *ending, system_prompt="Be brief.")
    before = transcript(conversation)

    for _ in range(2):
        answering.answer(conversation, "Yes", Settings(strategy, 900, cache=True, placement="messages"))

    conversation.refresh_from_db()
    assert transcript(conversation) == [*before, *["Yes", [{"type": "text", "text": "Noted."}]] * 2]
    assert conversation.system_prompt == "Be brief."
    rebuilt = conversation.exchanges.last().request()["messages"]
    sent = claude.requests[-1]["messages"]
    assert [text_of(each["content"]) for each in rebuilt] == [text_of(each["content"]) for each in sent]


def test_a_tool_call_can_be_answered(api, claude):
    conversation = saved_chat()
    claude.reply("", content=[CALL], stop_reason="tool_use")

    asked = chat(api, conversation).json()
    chat(api, conversation, [RESULT], cache=False)

    assert (asked["reply"], asked["content"], asked["stop_reason"]) == ("", [CALL], "tool_use")
    assert [each["content"] for each in claude.requests[1]["messages"]] == ["Where is it?", [CALL], [RESULT]]


@pytest.mark.parametrize(("status", "attempts"), [(400, 1), (429, 3), (529, 3)])
def test_a_failed_call_leaves_no_half_turn(api, claude, status, attempts):
    conversation = saved_chat("Hello", "Hi", session_id="")
    for _ in range(attempts):
        claude.fail(status, reason="No luck.", headers=NO_WAIT)

    response = chat(api, conversation)

    conversation.refresh_from_db()
    assert (response.status_code, response.json()["detail"]) == (424, f"Claude answered {status}: No luck.")
    assert (transcript(conversation), conversation.failed_calls) == (["Hello", "Hi"], 1)
    assert chat(api, conversation).status_code == 200


def test_an_empty_answer_is_charged_and_not_stored(api, claude):
    conversation = saved_chat(session_id="")
    claude.reply("", content=[], stop_reason="refusal")

    assert chat(api, conversation).status_code == 424
    assert (transcript(conversation), Charge.objects.get().conversation_id) == ([], conversation.pk)


@pytest.mark.parametrize(("block", "status"), [(True, 402), (False, 200)])
def test_only_a_blocking_budget_stops_the_call(api, claude, block, status):
    conversation = saved_chat()
    Budget.objects.create(scope=Budget.Scope.USER, user_id="u", daily_nanos=5_000_000, block=block)

    assert [chat(api, conversation).status_code for _ in range(2)] == [200, status]
    assert len(claude.requests) == 2 - block


def test_without_a_key_it_says_how_to_set_one(api):
    response = chat(api, saved_chat())

    assert response.status_code == 409
    assert "ANTHROPIC_API_KEY" in response.json()["detail"]


def test_sample_data_causes_no_call(api, claude):
    assert chat(api, saved_chat(is_sample=True)).status_code == 409
    assert not claude.requests


@pytest.mark.parametrize("text", ["", " \n", [], [{"type": "text", "text": ""}], None, 7])
def test_an_empty_message_is_refused(api, claude, text):
    assert chat(api, saved_chat(), text).status_code == 422


def test_a_long_reply_may_be_asked_for(api, claude):
    assert chat(api, saved_chat(), max_tokens=60_000).status_code == 200


def test_a_summary_is_queued_once_it_is_due(api, claude, django_capture_on_commit_callbacks):
    short, long = saved_chat("Hello", "Hi"), saved_chat(*LONG)

    with django_capture_on_commit_callbacks(execute=True):
        for conversation in (short, long):
            chat(api, conversation, strategy="summary", token_budget=2000)

    assert [job.subject for job in Job.objects.filter(kind=rolling.roll.kind)] == [str(long.pk)]


def test_the_turn_of_a_process_that_died_is_taken_over(api, claude, monkeypatch, time_machine):
    monkeypatch.setattr(locking, "WAIT_SECONDS", 0)
    conversation = saved_chat()
    Conversation.objects.update(answering_until=timezone.now() + timedelta(seconds=30))

    assert chat(api, conversation).status_code == 409
    time_machine.move_to(timezone.now() + timedelta(seconds=31))
    assert chat(api, conversation).status_code == 200


def answer_in_a_thread(pk, text):
    try:
        return answering.answer(Conversation.objects.get(pk=pk), text, Settings("full"))
    finally:
        connection.close()


@pytest.mark.django_db(transaction=True)
def test_messages_sent_at_once_each_see_the_turns_before(claude):
    conversation = saved_chat()
    echo = [lambda request: Answer(message("Re " + request["messages"][-1]["content"]))] * 4
    claude.answers.extend(echo)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(answer_in_a_thread, [conversation.pk] * 4, "abcd"))

    said = [text_of(body) for body in transcript(conversation)]
    assert sorted(said[::2]) == list("abcd")
    assert said[1::2] == [f"Re {text}" for text in said[::2]]
    assert [len(request["messages"]) for request in claude.requests] == [1, 3, 5, 7]


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("meanwhile", ["appended", "deleted"])
def test_a_change_while_the_model_writes_loses_nothing(claude, meanwhile):
    conversation = saved_chat("Hello", "Hi")
    called, changed = threading.Event(), threading.Event()
    claude.answers.append(lambda request: called.set() or (changed.wait() and Answer(message())))

    with ThreadPoolExecutor() as pool:
        answer = pool.submit(answer_in_a_thread, conversation.pk, "Well?")
        called.wait()
        if meanwhile == "appended":
            writer.append(conversation.pk, [MessageIn(role="assistant", content="An agent has joined.")])
        else:
            Conversation.objects.all().delete()
        changed.set()

    assert answer.result().charge == Charge.objects.get()
    expected = ["Hello", "Hi", "An agent has joined.", "Well?", "Noted."] if meanwhile == "appended" else []
    assert [text_of(body) for body in transcript(conversation)] == expected


def test_a_full_conversation_is_refused_before_the_call_is_paid_for(claude):
    conversation = saved_chat()
    Conversation.objects.update(message_count=99_999)

    with pytest.raises(Refused, match="limit is 100,000"):
        answering.answer(conversation, "Hello", Settings())
    assert not claude.requests


@pytest.mark.parametrize(("block", "status"), [(True, 402), (False, 200)])
def test_a_blocking_budget_refuses_a_model_with_no_price(api, claude, block, status):
    conversation = saved_chat()
    Conversation.objects.update(model="house")
    Budget.objects.create(scope=Budget.Scope.DEFAULT, daily_nanos=10**9, block=block)
    response = chat(api, conversation)
    assert (response.status_code, "house has no price" in response.text) == (status, block)
    assert len(claude.requests) == 1 - block
    assert list(Refusal.objects.values_list("route", "reason")) == [("assistant", "unpriced")] * block


def test_a_turn_counts_toward_the_budget_of_the_conversations_tag(api, claude):
    conversation = saved_chat()
    conversation.tags.create(key="tenant", value="acme")
    Budget.objects.create(scope=Budget.Scope.TAG_DEFAULT, tag_key="tenant", daily_nanos=1, block=True)
    assert [chat(api, conversation).status_code for _ in range(2)] == [200, 402]


def test_a_spent_budget_falls_back_for_the_turn_and_the_conversation_keeps_its_model(api, claude):
    conversation, cheap = saved_chat(), "claude-haiku-4-5"
    budget = Budget.objects.create(user_id="u", daily_nanos=0, block=True, fallback_model=cheap)
    assert chat(api, conversation).json()["cost_usd"] == "0.002"
    budget.delete()
    chat(api, conversation)
    assert [request["model"] for request in claude.requests] == [cheap, conversation.model]
