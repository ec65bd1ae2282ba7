import json
from uuid import uuid4

import pytest

from conversations.models import Conversation
from conversations.recording.match import transcript
from ctxadmin.models import ApiKey
from tests.conftest import ApiClient
from tests.conversations.transfer.files import chat

BILLED = {
    "content": "Noted.",
    "model": "claude-sonnet-4-6",
    "usage": {"input_tokens": 1000, "output_tokens": 200},
}


def pages(api, path, **query):
    page = api.get(path, query).json()
    return [page["items"], *(pages(api, path, **query | {"cursor": page["next"]}) if page["next"] else [])]


def test_posting_a_session_again_brings_it_up_to_date(api):
    first = api.post("/conversations", chat("Hello", title="Order", metadata={"plan": "pro"}, unknown=1))
    again = api.post("/conversations", chat("Hello", BILLED))

    assert (first.status_code, again.status_code) == (201, 200)
    assert first.json()["cost_usd"] is None
    stored = api.get(f"/conversations/{first.json()['id']}").json()
    assert (stored["title"], stored["metadata"], stored["message_count"]) == ("Order", {"plan": "pro"}, 2)
    assert float(stored["cost_usd"]) == float(again.json()["cost_usd"]) == 0.006


def test_without_a_session_each_post_starts_a_conversation(api):
    assert len({api.post("/conversations", chat("Hello", session_id=None)).json()["id"] for _ in "12"}) == 2


def test_one_user_cannot_write_into_anothers_conversation_by_naming_its_id(api):
    theirs = api.post("/conversations", chat("Mine")).json()["id"]

    assert api.post("/conversations", chat("Other", user_id="other", id=theirs)).json()["id"] != theirs
    assert Conversation.objects.get(pk=theirs).messages.get().content == "Mine"


def test_content_comes_back_as_it_arrived_and_in_order_despite_equal_times(api):
    blocks = [{"zebra": 1, "type": "not_yet_invented", "apple": {"b": None, "a": [1.5]}}]
    said = [blocks, "Yes", "Yes", " padded\n", ""]
    messages = chat(*({"content": each, "created_at": "2026-06-01T12:00:00Z"} for each in said))["messages"]
    path = f"/conversations/{api.post('/conversations', chat(messages=messages[:2])).json()['id']}/messages"

    assert api.post(path, {"messages": messages[2:]}).json() == {"added": 3, "message_count": 5}

    found = pages(api, path, limit=2)
    assert [len(page) for page in found] == [2, 2, 1]
    assert json.dumps([each["content"] for page in found for each in page]) == json.dumps(said)


@pytest.mark.parametrize(
    ("query", "sessions"),
    [
        ({}, "cba"),
        ({"q": "zfa0"}, "ca"),
        ({"q": "订单"}, "b"),
        ({"q": "100%"}, ""),
        ({"q": "zfa0", "user_id": "u"}, "a"),
        ({"session_id": "b"}, "b"),
        ({"user_id": "\x00"}, ""),
    ],
)
def test_the_list_is_searched_filtered_and_paged_newest_first(api, query, sessions):
    for session, user, text in [
        ("a", "u", "Code ZFA04Y, 1000"),
        ("b", "u", "我的订单号"),
        ("c", "v", "zfa04y"),
    ]:
        api.post("/conversations", chat(text, session_id=session, user_id=user))

    found = pages(api, "/conversations", limit=1, **query)

    assert "".join(each["session_id"] for page in found for each in page) == sessions


@pytest.mark.parametrize(
    "body", [{}, [], chat(user_id="x" * 256), chat("Hello", {"role": "narrator", "content": "Once"})]
)
def test_a_bad_body_is_refused_and_stores_nothing(api, body):
    response = api.post("/conversations", json.dumps(body))

    assert (response.status_code, "detail" in response.json()) == (422, True)
    assert not Conversation.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_messages_past_the_limit_or_for_no_conversation_are_refused_whole(api, monkeypatch):
    monkeypatch.setattr(transcript, "MAX_MESSAGES", 3)
    pk = api.post("/conversations", chat("a", "b")).json()["id"]

    too_many = api.post(f"/conversations/{pk}/messages", chat("c", BILLED))

    assert (too_many.status_code, "limit is 3" in too_many.json()["detail"]) == (413, True)
    assert Conversation.objects.get().messages.count() == 2
    assert api.post(f"/conversations/{uuid4()}/messages", chat("c")).status_code == 404
    assert api.get(f"/conversations/{uuid4()}/messages").status_code == 404


def test_a_record_only_key_learns_nothing_that_was_said(api):
    api.post("/conversations", chat("My secret order", metadata={"note": "secret"}))
    recorder = ApiClient(headers={"Authorization": f"Bearer {ApiKey.issue('bot', ApiKey.Scope.RECORD)[1]}"})

    response = recorder.post("/conversations", chat())

    assert response.status_code == 200
    assert "order" not in response.text
    assert "note" not in response.text
