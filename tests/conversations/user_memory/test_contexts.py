"""What a context draws from the same user's other conversations."""

import json
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from conversations.context import STRATEGIES, Settings, build
from conversations.context.calibration import count_request
from conversations.models import Conversation, RecallIndex
from conversations.sources import source_of
from conversations.user_memory import recollecting
from ctxadmin.privacy import retention
from ctxkit import caches
from tests.support.chats import order_chat, saved_chat

pytestmark = pytest.mark.django_db

PARCEL = "The parcel is with the neighbour in the blue house."
WHERE = "Where is the parcel?"


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_sends_items_and_messages_with_their_dates(past, sent, strategy):
    day = timezone.localdate(past("My name is Nora Vale.", PARCEL).messages.current()[0].created_at)

    text = sent(WHERE, strategy=strategy)

    assert f"user profile: My name is Nora Vale ({day})" in text
    assert f"\n{day}\nuser: " in text
    assert f"user: {PARCEL}" in text


def test_it_is_off_by_default(past, sent):
    past("My name is Nora Vale.", PARCEL)
    assert sent(WHERE, user_memory=None) == f"\n{WHERE}"


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ({"user_id": "v"}, {}),
        ({"user_id": "U"}, {}),
        ({"app": "shop"}, {}),
        ({"app": "shop"}, {"app": "bank"}),
        ({"user_id": "unknown"}, {"user_id": "unknown"}),
    ],
)
def test_nothing_comes_from_another_user_another_app_or_nobody(past, sent, then, now):
    past("My name is Nora Vale.", PARCEL, **then)
    assert sent(WHERE, saved_chat(**now)) == f"\n{WHERE}"


def test_sample_data_stays_apart(past, sent):
    Conversation.objects.filter(pk=past(PARCEL).pk).update(is_sample=True)
    assert PARCEL not in sent(WHERE)


@pytest.mark.parametrize("strategy", [name for name in STRATEGIES if name != "full"])
def test_it_stays_inside_the_budget_beside_a_long_conversation(past, strategy):
    past(PARCEL, *(f"I love the parcel tape in shade {n}." for n in range(40)))
    with source_of(order_chat(60)) as source:
        for budget in (60, 150, 600, 2000):
            context = build(source, Settings(strategy, budget, user_memory=True), message="Which neighbour?")
            assert count_request(context.request) * source.factor <= budget
            assert not context.over_budget
        assert PARCEL in str(context.request)


def test_it_leaves_the_cached_prefix_alone(past):
    past(PARCEL, "My cat is called Miso.")
    with source_of(order_chat(60)) as source:
        settings = Settings("hybrid", 2000, cache=True, user_memory=True)
        one, other = (build(source, settings, message=each).request for each in (WHERE, "And my cat?"))

    assert (one["system"], one["messages"][:-2]) == (other["system"], other["messages"][:-2])
    assert "cache_control" in str(one["messages"][-3])
    assert "cache_control" not in str(one["messages"][-2:])


def test_an_earlier_turn_knows_nothing_that_was_said_after_it(past, sent):
    past("I live in Leeds.")
    chat = past("Where do I live, and where is the parcel?", "Thanks.")
    past("I moved to York.", PARCEL)

    then, now = sent(None, chat, upto=1), sent("Where is the parcel, and where do I live?", chat)

    assert [word in then for word in ("Leeds", "York", "neighbour")] == [True, False, False]
    assert [word in now for word in ("Leeds", "York", "neighbour")] == [False, True, True]


def test_secrets_are_masked(past, sent):
    past(
        "Try Tulip4471x on the router.", "The router password is Tulip4471x.", "Pay 4111 1111 1111 1111 now."
    )

    text = sent("What about the router, and how did I pay?")

    assert "user: Try [secret] on the router." in text
    assert "user: Pay [secret] now." in text
    assert "Tulip" not in text


@pytest.mark.parametrize("added", [PARCEL, f"{PARCEL} The password is Tulip4471x."])
def test_a_message_that_is_added_to_another_conversation_is_there_at_once(api, past, sent, added):
    other, chat = past("Is Tulip4471x a parcel?"), saved_chat()
    sent(WHERE, chat)
    api.post(f"/conversations/{other.pk}/messages", {"messages": [{"role": "user", "content": added}]})

    grown = sent(WHERE, chat)
    RecallIndex.objects.all().delete()
    recollecting._pasts.clear()

    assert PARCEL in grown
    assert ("Tulip" in grown) == (added == PARCEL)
    assert sent(WHERE, chat) == grown


def test_a_conversation_is_not_its_own_past(past, sent):
    chat = past(PARCEL)
    past("Hello.")
    assert PARCEL in sent(WHERE)
    assert sent(WHERE, chat, strategy="full").count(PARCEL) == 1


def test_queries_do_not_grow_with_the_users_past(sent):
    chat, counts = saved_chat(), []
    for more in (21, 40):
        for number in range(more):
            saved_chat(f"Parcel {more}-{number} is late.", "Sorry.")
        with source_of(chat) as source:
            build(source, Settings(user_memory=True), message=WHERE)
        with source_of(chat) as source, CaptureQueriesContext(connection) as queries:
            build(source, Settings(user_memory=True), message=WHERE)
        counts.append(len(queries))
    assert counts[0] == counts[1] < 8


def test_a_fetch_has_the_users_other_conversations_read(run_jobs, sent, listed):
    saved_chat("My name is Nora Vale.", "Noted.")
    sent("Hello", user_memory=False)
    run_jobs()
    assert listed() == []

    sent("Hello")
    run_jobs()
    assert listed() == ["My name is Nora Vale"]


def test_erasure_reaches_it_at_once(api, past, sent, listed):
    past("My name is Nora Vale.", PARCEL)
    assert PARCEL in sent(WHERE)

    api.post("/users/u/erase")

    assert (sent(WHERE), listed(), RecallIndex.objects.count()) == (f"\n{WHERE}", [], 0)


def test_retention_reaches_it_at_once(past, sent, listed):
    old, _ = past("My name is Nora Vale.", PARCEL), past("I live in Leeds.")
    chat = saved_chat()
    assert PARCEL in sent(WHERE, chat)
    Conversation.objects.filter(pk=old.pk).update(last_updated=timezone.now() - timedelta(days=100))

    retention.apply(90)

    assert [word in sent(WHERE, chat) for word in ("Nora", "neighbour", "Leeds")] == [False, False, True]
    assert listed() == ["I live in Leeds"]


def test_an_edited_message_is_recalled_as_it_now_reads(admin_client, past, sent):
    message = past(f"{PARCEL} My password is Tulip4471x.").messages.get(position=0)
    sent(WHERE)

    edit = {"role": "user", "content": "The parcel is at the depot."}
    assert admin_client.post(f"/admin/conversations/message/{message.pk}/change/", edit).status_code == 302

    assert not RecallIndex.objects.exists()
    assert ("depot" in sent(WHERE), "neighbour" in sent(WHERE)) == (True, False)


def test_claudes_items_replace_each_other_by_topic(claude, past, listed, api, run_jobs):
    def found(text):
        item = {"kind": "user_profile", "text": text, "message": 0, "topic": "Home"}
        return json.dumps({"items": [item], "ended": []})

    claude.reply(found("Lives in Leeds."))
    past("Leeds is home.")
    chat = saved_chat("York is home now.", "Noted.")
    api.post(f"/conversations/{chat.pk}/context", {"user_memory": True})
    claude.reply(found("Lives in York."))
    api.post(f"/conversations/{chat.pk}/memory")
    run_jobs()

    assert listed() == ["Lives in York."]
    assert '<item_elsewhere topic="home">Lives in Leeds.' in claude.requests[1]["messages"][0]["content"]


@pytest.mark.parametrize("is_named_first", [True, False])
def test_a_secret_of_one_conversation_is_masked_in_another(past, sent, listed, is_named_first):
    said = ["My password is Tulip4471x.", "I decided to try Tulip4471x on the router."]
    for each in said if is_named_first else reversed(said):
        past(each)

    made = sent("What about the router?")
    caches.clear_everywhere()
    stored = sent("What about the router?")

    assert made == stored
    assert "user: I decided to try [secret] on the router." in made
    assert "Tulip" not in made
    assert listed() == ["I decided to try [secret] on the router."]


def test_a_secret_of_this_conversation_is_masked_in_what_is_recalled(past, sent):
    past("I decided to try Tulip4471x on the router.")

    assert sent("The router password is Tulip4471x.").count("Tulip") == 1
