"""A user's items across conversations: which are current, and what operators do to them."""

import pytest

from conversations.models import MemoryItem
from ctxadmin.models import AuditEntry
from tests.support.chats import saved_chat
from tests.support.people import signed_in_as

pytestmark = pytest.mark.django_db

PAGE = "/conversations/users/u/memory/"


@pytest.mark.parametrize(
    ("first", "later", "now", "gone"),
    [
        ("I live in Leeds.", "I moved to York.", ["I moved to York"], "Leeds"),
        ("My email is a@example.com.", "My email is b@example.com.", ["My email is b@example.com"], "a@"),
        ("I prefer window seats.", "I prefer aisle seats.", ["I prefer aisle seats."], "window"),
        ("I want to cancel my plan.", "I no longer want to cancel.", [], "I want to cancel"),
        ("I work at Acme.", "I don't work there any more.", [], "Acme"),
    ],
)
def test_a_newer_statement_replaces_an_older_one_in_items_and_in_quotes(
    past, sent, listed, first, later, now, gone
):
    past(first, reply=f"You said: {first}")
    past(later)

    assert listed() == now
    assert gone not in sent(f"Tell me about {gone}s, and {later}").rpartition("\n")[0]


def test_the_time_of_saying_decides_and_not_the_order_of_arrival(api, run_jobs, listed):
    for text, day in [("I moved to York.", "2026-06-01"), ("I live in Leeds.", "2025-01-01")]:
        saved_chat({"content": text, "created_at": f"{day}T10:00Z"})
    assert api.get("/users/u/memory").json() == {"items": [], "next": None, "unread_conversations": 2}

    assert api.post("/users/u/memory").json() == {"queued": 2}
    run_jobs()

    assert listed() == ["I moved to York"]


def test_a_statement_in_this_conversation_replaces_one_from_another(past, sent):
    past("I live in Leeds.")
    assert "Leeds" not in sent("Where do I live?", past("I moved to York."))


def test_the_rest_of_a_message_outlives_its_replaced_statement(past, sent):
    past("I live in Leeds, and the parcel is with a neighbour.", "My order number is 48213.")
    past("I moved to York.", "My order number is 70311.")

    text = sent("Where is the parcel, and which order was it?")

    assert "user: [outdated], and the parcel is with a neighbour." in text
    assert "user: My order number is 48213." in text


def test_a_repeat_is_one_item_and_each_app_has_its_own(api, past, listed):
    past("I live in Leeds.")
    latest = past("I live in Leeds!")
    past("I live in York.", app="bank")

    first = api.get("/users/u/memory?limit=1").json()
    [item] = api.get("/users/u/memory", {"cursor": first["next"]}).json()["items"]

    assert (item["kind"], item["conversation_id"], item["app"]) == ("user_profile", str(latest.pk), "")
    assert (listed(), listed(app="bank")) == (["I live in York", "I live in Leeds"], ["I live in York"])


def test_nothing_is_listed_for_conversations_that_named_no_user(past, listed, operator):
    past("I live in Leeds.", user_id="unknown")
    assert listed("unknown") == []
    assert "named no user" in operator.get("/conversations/users/unknown/memory/").text


def test_the_page_shows_what_is_remembered_from_where_and_is_audited(past):
    old, new = past("I live in Leeds."), past("Hello.", "I moved to York. I love <b>jazz</b>.")
    viewer = signed_in_as("viewer")

    current, _, replaced = viewer.get(PAGE).text.partition("No longer current")

    assert ("I moved to York" in current, new.url_at(2) in current, "Leeds" in current) == (True, True, False)
    assert ("I live in Leeds" in replaced, old.url_at(0) in replaced) == (True, True)
    assert "<b>jazz" not in current
    assert "Remove" not in current
    assert AuditEntry.objects.filter(actor="viewer", user_id="u", action=AuditEntry.Action.READ).count() == 1


def test_a_correction_holds_in_every_conversation_at_once(operator, past, sent, listed):
    past("My order number is 48213.")
    item = past("My order number is 48213.", reply="Order 48213 is on its way.").memory.get()
    chat = saved_chat()
    assert "48213" in sent("Which order?", chat)

    edit = {"kind": "context", "text": "My order number is 48231", "seen": item.etag}
    assert operator.post(f"{PAGE}{item.pk}/", edit).status_code == 302

    assert listed() == ["My order number is 48231"]
    assert "Order 48231 is on its way." in sent("Which order?", chat)
    assert "48213" not in sent("Which order?", chat)
    stale = operator.post(f"{PAGE}{item.pk}/", edit | {"text": "My order is lost"})
    assert (stale.status_code, "My order is lost" in stale.text) == (409, True)


def test_what_the_user_says_after_a_correction_replaces_it(api, operator, past, run_jobs, listed):
    item = past("I live in Leeds.").memory.get()
    operator.post(f"{PAGE}{item.pk}/", {"kind": item.kind, "text": "Lives in Hull"})
    saved_chat("I moved to York.")
    operator.post(f"{PAGE}read/")
    run_jobs()

    assert listed() == ["I moved to York"]


def test_a_removed_item_is_neither_listed_nor_recalled_nor_added_again(operator, past, sent, listed):
    past("I'm allergic to nuts.", "My email is a@example.com.", "Write to a@example.com please.")
    past("I'm allergic to nuts.")
    chat = saved_chat()
    assert "nuts" in sent("Am I allergic? Where do you write?", chat)

    for text in ("nuts", "email"):
        item = MemoryItem.objects.filter(text__contains=text).last()
        assert operator.post(f"{PAGE}{item.pk}/delete/").status_code == 302
    past("I'm allergic to nuts!")

    text = sent("Am I allergic? Where do you write?", chat)
    assert (listed(), "nuts" in text, "a@example.com" in text) == ([], False, False)
    assert "Write to [removed] please." in text


def test_another_users_item_is_not_reached_through_this_page(operator, past):
    item = past("I live in Leeds.", user_id="a/b").memory.get()
    assert operator.post(f"{PAGE}{item.pk}/delete/").status_code == 404
    assert "Leeds" in operator.get("/conversations/users/a%252Fb/memory/").text
