"""The review queue, as reviewers use it."""

import html
import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from conversations.analysis.tasks import flag_conversations
from conversations.models import Conversation, Flag, Note, Probe, ReviewLabel, SavedFilter
from ctxadmin.access import roles
from tests.conversations.recording.bots import Chat, calls_of, numbered, talk
from tests.conversations.review.chats import failed_lookup, post, used
from tests.support.people import signed_in_as

QUEUE = "/conversations/review/"
LOOKUPS = "group=tool_error%3Alookup_order"


def reviewer(name):
    person = User.objects.create(username=name)
    roles.assign(person, "operator")
    client = Client()
    client.force_login(person)
    return client


def press(client, page, **fields):
    """Send the page's form as it was drawn, with these fields changed."""
    action = html.unescape(re.search(r'action="([^"]*/review/save/[^"]*)"', page.text)[1])
    ticked = re.findall(r'name="flags" value="(\d+)" checked', page.text)
    assignee = page.context["form"].initial["assignee"] or ""
    drawn = {"flags": ticked, "assignee": assignee, "assignee_was": assignee}
    return client.post(action, drawn | fields, follow=True)


def first_in_queue(client):
    return client.get(f"{QUEUE}next/?{LOOKUPS}", follow=True)


def rows(client, query=""):
    return [(each.headline, each.chats) for each in client.get(f"{QUEUE}?{query}").context["groups"]]


@pytest.fixture
def failures(api):
    for number in range(3):
        post(api, failed_lookup(), f"s{number}", app="shop")
    flag_conversations()


def test_like_is_grouped_with_like(api, admin_client, failures):
    post(api, [*failed_lookup("refund"), *failed_lookup("refund")], "twice")
    post(api, ["Get me a human"], "human")
    assert rows(admin_client) == [
        ("lookup_order failed", 3),
        ("The customer asked for a person", 1),
        ("refund failed", 1),
    ]
    assert rows(admin_client, "app=shop") == [("lookup_order failed", 3)]
    assert len(admin_client.get(f"{QUEUE}?{LOOKUPS}").context["chats"]) == 3
    assert "lookup_order failed in 3 chats" in admin_client.get("/").text


def test_older_flags_are_offered_and_not_hidden(admin_client, failures):
    Flag.objects.update(created_at=timezone.now() - timedelta(days=40))
    assert "There are older flags too" in admin_client.get(QUEUE).text
    assert (rows(admin_client), rows(admin_client, "days=all")) == ([], [("lookup_order failed", 3)])


def test_a_tool_s_name_stays_text(api, admin_client):
    post(api, failed_lookup("<script>{0}:&x"))
    assert "&lt;script&gt;{0}:&amp;x failed" in admin_client.get(QUEUE).text
    link = html.unescape(re.search(r'href="([^"]*review/next/[^"]*)"', admin_client.get(QUEUE).text)[1])
    assert admin_client.get(link, follow=True).context["current"] == Flag.objects.get()


@pytest.mark.parametrize("same_time", [False, True])
def test_resolving_leads_through_each_chat_once_at_its_flagged_message(admin_client, failures, same_time):
    if same_time:
        Flag.objects.update(created_at=timezone.now())
    page, seen = first_in_queue(admin_client), []
    while "queue_query" in page.context:
        assert page.redirect_chain[-1][0].endswith("#m2")
        seen.append(page.context["conversation"].session_id)
        page = press(admin_client, page, action="resolve")
    assert sorted(seen) == ["s0", "s1", "s2"]
    assert "That was the last one" in page.text
    assert (rows(admin_client), rows(admin_client, "state=resolved")) == ([], [("lookup_order failed", 3)])


def test_moving_on_and_back_keeps_what_was_typed(admin_client, failures):
    first = first_in_queue(admin_client)
    second = press(admin_client, first, action="next", note="Warehouse is down", labels="Outage, API ")
    back = press(admin_client, second, action="previous")
    assert back.context["current"] == first.context["current"] != second.context["current"]
    assert "Warehouse is down" in back.text
    assert len(admin_client.get("/conversations/?label=OUTAGE").context["rows"]) == 1
    assert rows(admin_client, "label=api") == [("lookup_order failed", 1)]


def test_two_reviewers_on_one_chat_lose_nothing(failures):
    one, other = reviewer("one"), reviewer("other")
    pages = first_in_queue(one), first_in_queue(other)
    press(one, pages[0], action="take", note="First", labels="a")
    refused = press(other, pages[1], action="take", note="Second", labels="b")
    assert "just been assigned to one" in refused.text
    press(other, pages[1], note="Third")
    assert Flag.objects.exclude(assignee=None).get().assignee.username == "one"
    press(one, pages[0], action="resolve")
    assert "one had resolved that one already" in press(other, pages[1], action="resolve", note="Last").text
    assert sorted(Note.objects.values_list("text", flat=True)) == ["First", "Last", "Second", "Third"]
    assert sorted(ReviewLabel.objects.values_list("text", flat=True)) == ["a", "b"]
    assert Flag.objects.exclude(resolved_at=None).get().resolved_by == "one"


def test_a_failure_that_the_reviewer_has_not_seen_stays_open(api, admin_client):
    pk = post(api, failed_lookup())
    flag_conversations()
    page = first_in_queue(admin_client)
    api.post(f"/conversations/{pk}/messages", {"messages": talk("Again", *used("Down.", is_error=True, n=1))})
    flag_conversations()
    press(admin_client, page, action="resolve")
    assert [flag.message.position for flag in Flag.objects.open()] == [6]


def test_a_refused_form_comes_back_with_its_note(admin_client, failures):
    page = press(admin_client, first_in_queue(admin_client), note="Keep me", labels="x" * 60)
    assert (page.status_code, "Keep me" in page.text, "up to 50 characters" in page.text) == (422, True, True)


def test_resolving_a_group_leaves_later_flags_and_other_people_s(api, admin_client, failures):
    other = reviewer("other")
    press(other, first_in_queue(other), action="take")
    [group] = admin_client.get(QUEUE).context["groups"]
    post(api, failed_lookup(), "later")
    flag_conversations()
    admin_client.post(f"{QUEUE}group/?{LOOKUPS}", {"action": "resolve", "newest_flag": group.newest_flag})
    assert sorted(flag.conversation.session_id for flag in Flag.objects.open()) == ["later", "s2"]
    assert rows(other, "assigned=me") == rows(other, "assigned=nobody") == [("lookup_order failed", 1)]


def test_a_viewer_can_walk_the_queue(failures):
    viewer = signed_in_as("viewer")
    first = first_in_queue(viewer)
    link = html.unescape(re.search(r'href="([^"]*after=[^"]*)"', first.text)[1])
    assert viewer.get(link, follow=True).context["current"] not in (None, first.context["current"])


def test_a_forgot_flag_becomes_one_probe(api, admin_client):
    said = [
        "My order number is 48213.",
        "Found it.",
        *numbered(2),
        "What was my order number?",
        "Let me see.",
    ]
    page = admin_client.get(f"/conversations/{Chat(api, *calls_of(said, window=2)).id}/review/")
    for _ in range(2):
        shown = press(admin_client, page, probe=Flag.objects.get().pk)
    assert list(Probe.objects.values_list("question", "keywords")) == [("What was my order number?", "48213")]
    assert shown.resolver_match.view_name == "lab:probes"


def test_a_saved_filter_is_its_owner_s_until_it_is_shared(failures):
    one, other = reviewer("one"), reviewer("other")
    saved = {"name": "Shop tools", "page": "review:queue", "query": "kind=tool_error&app=shop&label=&page=2"}
    assert one.post("/conversations/filters/", saved).url == f"{QUEUE}?app=shop&kind=tool_error"
    assert ["Shop tools" in each.get(QUEUE).text for each in (one, other)] == [True, False]
    one.post("/conversations/filters/", saved | {"is_shared": "on"})
    assert "Shop tools" in other.get(QUEUE).text
    delete = f"/conversations/filters/{SavedFilter.objects.get().pk}/delete/"
    assert [each.post(delete).status_code for each in (other, one)] == [404, 302]


def test_rates_count_chats_and_not_flags(api, admin_client, failures):
    post(api, [*failed_lookup(), *failed_lookup()], "twice", app="shop")
    for number in range(4):
        post(api, numbered(1), f"sound{number}", app="shop")
    [shop] = admin_client.get(f"{QUEUE}rates/").context["apps"]
    assert (shop.chats, [(each.kind, each.share) for each in shop.rates if each.chats]) == (
        8,
        [("tool_error", 0.5)],
    )
    assert "50%" in admin_client.get("/apps/shop/").text


def test_an_apps_rates_say_how_many_chats_are_yet_to_be_checked(api, admin_client):
    post(api, failed_lookup(), "new", app="shop")
    assert "1 of them still waits" in admin_client.get("/apps/shop/").text
    flag_conversations()
    assert "still wait" not in admin_client.get("/apps/shop/").text


def test_more_flags_take_no_more_queries(api, admin_client, failures):
    def queries():
        flag_conversations()
        with CaptureQueriesContext(connection) as made:
            for query in ("", LOOKUPS):
                admin_client.get(f"{QUEUE}?{query}")
        return len(made)

    queries()
    few = queries()
    for number in range(10):
        post(api, [*failed_lookup(), *failed_lookup(f"tool{number}")], f"more{number}")
    assert queries() == few


def test_a_search_that_hits_a_replaced_message_leads_to_it(api, admin_client):
    post(api, ["Hi", "It is XQZVJ."])
    post(api, ["Hi", "It is green."])
    [row] = admin_client.get("/conversations/?q=xqzvj").context["rows"]
    assert "<mark>XQZVJ</mark>" in admin_client.get(row.url).text
    assert Conversation.objects.get().message_count == 2
