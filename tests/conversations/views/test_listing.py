from datetime import timedelta

import pytest
from django.utils import timezone

from conversations import filters
from conversations.models import Conversation
from conversations.views import listing
from tests.support.chats import forgetful_chat, saved_chat

pytestmark = pytest.mark.django_db


def listed(client, **query):
    return [row.conversation for row in client.get("/conversations/", query).context["rows"]]


def test_search_shows_the_match_and_leads_to_its_message(admin_client):
    conversation = saved_chat("Hello", "您的订单已经发货")
    saved_chat("Something else")
    response = admin_client.get("/conversations/", {"q": "订单"})
    assert [row.url for row in response.context["rows"]] == [conversation.url_at(1, "订单")]
    assert "您的<mark>订单</mark>已经发货" in response.text


@pytest.mark.parametrize("few", [1, 500])
def test_each_filter_narrows_the_list(admin_client, monkeypatch, few):
    monkeypatch.setattr(filters, "FEW", few)
    last_week = timezone.now() - timedelta(days=7)
    old = saved_chat("Old", user_id="早", app="staging", model="claude-opus-4-6", created_at=last_week)
    archived, live = saved_chat("Archived", is_archived=True), forgetful_chat()
    for query in ({"user": "早"}, {"app": "staging"}, {"model": old.model}, {"until": last_week.date()}):
        assert listed(admin_client, **query) == [old]
    for query in ({"flag": "forgot"}, {"slower": 1}, {"stop": "end_turn"}, {"since": timezone.localdate()}):
        assert listed(admin_client, **query) == [live]
    assert listed(admin_client, archived="only") == [archived]
    assert listed(admin_client, slower=2) == []


@pytest.mark.parametrize("sort", [sign + name for name in listing.SORTS for sign in ("", "-")])
def test_paging_under_any_sort_shows_each_conversation_once(admin_client, monkeypatch, sort):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    paid = {"content": "Paid", "usage": {"input_tokens": 10, "output_tokens": 1}}
    everything = [saved_chat(*said) for said in (["A"], ["A"], ["A", paid], ["A", paid], ["A", "B", "C"])]
    seen, cursor = [], ""
    while cursor is not None:
        context = admin_client.get("/conversations/", {"sort": sort, "cursor": cursor}).context
        seen, cursor = seen + [row.conversation.pk for row in context["rows"]], context["next"]
    assert sorted(seen) == sorted(each.pk for each in everything)


def test_no_data_no_match_and_a_bad_filter_look_different(admin_client):
    assert "No conversations yet" in admin_client.get("/conversations/").text
    saved_chat("Hi")
    assert "No conversation matches" in admin_client.get("/conversations/", {"q": "absent"}).text
    assert "Enter a valid date" in admin_client.get("/conversations/", {"since": "soon"}).text
    assert "not one that this list gave out" in admin_client.get("/conversations/", {"cursor": "x"}).text


def test_archiving_can_be_undone_and_never_leads_off_the_site(admin_client):
    conversation = saved_chat("Hi")
    response = admin_client.post("/conversations/archive/", {"ids": conversation.pk, "next": "//a.example/"})
    assert response.url == "/conversations/"
    assert Conversation.objects.get().is_archived
    admin_client.post("/conversations/archive/", {"ids": conversation.pk, "restore": "on"})
    assert not Conversation.objects.get().is_archived
