import random
import sqlite3
from contextlib import closing
from io import StringIO
from pathlib import Path

import pytest
from django.core.management import call_command
from django.db import connection
from django.utils import timezone

from conversations import deletion
from conversations.models import Conversation, Message
from costs.models import Charge, DailySpend
from ctxadmin.models import AuditEntry
from ctxadmin.privacy import scrubbing
from ctxkit import slices, write_queue
from ctxkit.models import Job
from tests.support.chats import saved_chat
from tests.support.people import signed_in_as
from tests.support.stored import tables_holding

USER, SECRET = "zq-customer@example.com", "XQZVJ"


def erase(client, user_id=USER, **form):
    return client.post("/privacy/erase/", {"user": user_id, "understood": "on", **form}, follow=True)


def test_no_table_holds_an_erased_users_words_or_id_and_other_users_keep_theirs(customer, admin_client):
    chat = customer(USER, SECRET)
    customer("bystander", "KWPYF")
    admin_client.get(chat.get_absolute_url())
    places, places_of_id = tables_holding(SECRET), tables_holding(USER)
    assert places >= {
        "messages",
        "conversation_summaries",
        "search_entries",
        "conversations_memoryitem",
        "conversations_embedding",
        "conversations_labresult",
        "conversations_fragment",
        "conversations_promptpart",
        "django_admin_log",
    }
    assert places_of_id >= {"costs_alert", "costs_budget", "costs_charge", "ctxadmin_auditentry"}

    assert "The user is erased" in erase(admin_client).text
    assert tables_holding(SECRET) == tables_holding(USER) == set()
    assert tables_holding("KWPYF") == places
    assert tables_holding("bystander") == places_of_id


def test_their_spend_stays_under_one_anonymous_id(customer, api):
    customer(USER, SECRET)
    before = api.get("/spend").json()
    erased = api.post(f"/users/{USER}/erase").json()
    assert (erased["conversations"], erased["messages"], erased["calls"]) == (1, 16, 8)
    assert erased["cost_usd"] == before["total_usd"] == "0.048"
    assert api.get("/spend").json() == before
    assert api.get("/spend", {"user_id": USER}).json()["calls"] == 0
    [(anonymous, conversation_id)] = set(Charge.objects.values_list("user_id", "conversation_id"))
    assert (DailySpend.objects.get().user_id, conversation_id) == (anonymous, None)


@pytest.mark.parametrize("slice_weight", [50_000, 1_000_000], ids=["merged", "rebuilt"])
def test_the_sqlite_file_and_its_search_index_keep_nothing(
    transactional_db, api, run_jobs, monkeypatch, slice_weight
):
    if connection.vendor != "sqlite":
        pytest.skip("PostgreSQL's files are autovacuum's.")
    monkeypatch.setattr(scrubbing, "MERGE_PAGES", 1)
    monkeypatch.setattr(slices, "MAX_WEIGHT", slice_weight)
    word, chance = "ᚠᚢᚦ", random.Random(1)  # One trigram, which shares no prefix with its neighbours.
    for _ in range(60):  # Interleaved, so that rows move between pages and the index has many segments.
        saved_chat(*(f"{word} {SECRET} {'x' * chance.randrange(300)}" for _ in range(3)), user_id=USER)
        saved_chat(*(chance.randbytes(chance.randrange(1, 300)).hex() + " kept" for _ in range(3)))
    database = Path(connection.settings_dict["NAME"])

    def on_disk():
        files = b"".join(path.read_bytes() for path in database.parent.glob(f"{database.name}*")).lower()
        return [text for text in (word, SECRET, USER) if text.lower().encode() in files]

    assert on_disk() == [word, SECRET, USER]
    assert "search_trigrams_data" in tables_holding(word)
    api.post(f"/users/{USER}/erase")
    run_jobs()
    assert on_disk() == []
    assert len(api.get("/conversations", {"q": "kept"}).json()["items"]) == 60


def test_the_page_previews_an_erasure_and_wants_it_confirmed(customer, admin_client):
    customer(USER, SECRET)
    page = admin_client.get("/privacy/", {"user": USER})
    assert page.context["stored"].messages == 16
    assert "$0.048" in page.text
    assert "Nothing was erased" in erase(admin_client, understood="").text
    assert Message.objects.count() == 16


def test_who_read_their_chats_is_still_shown_after_they_are_erased(admin_client):
    first, second = (saved_chat("Hello", user_id=USER) for _ in range(2))
    viewer, operator = signed_in_as("viewer"), signed_in_as("operator")
    viewer.get(first.get_absolute_url())
    viewer.get(second.get_absolute_url())
    admin_client.get(saved_chat("Hello", user_id="bystander").get_absolute_url())

    page = erase(operator)
    assert [(each["actor"], each["conversations"]) for each in page.context["readers"]] == [("viewer", 2)]
    assert page.context["erased"].actor == "operator"
    assert operator.get("/privacy/audit-log.csv", {"user": USER}).getvalue().count(b"viewer,read") == 2
    assert tables_holding(USER) == set()


@pytest.mark.parametrize("user_id", ["a/b", " padded ", "用户 7", "100%", "?x=1#y"])
def test_any_id_can_be_erased_and_only_that_id(db, admin_client, user_id):
    saved_chat("Hello", user_id=user_id)
    saved_chat("Hello", user_id=user_id.strip() + "2")
    erase(admin_client, user_id)
    assert [chat.user_id for chat in Conversation.objects.all()] == [user_id.strip() + "2"]


def test_a_mistyped_id_erases_nothing_and_the_page_offers_the_likely_ones(api, admin_client):
    saved_chat("Hello", user_id=USER)
    assert api.post(f"/users/{USER.upper()}/erase").status_code == 404
    assert list(admin_client.get("/privacy/", {"user": "ZQ-cust"}).context["similar_ids"]) == [USER]
    assert not AuditEntry.objects.filter(action="erased").exists()


def test_the_command_only_previews_until_it_is_told_yes(transactional_db, monkeypatch):
    monkeypatch.setattr(deletion, "WEIGHED_AT_ONCE", 2)
    for _ in range(5):
        saved_chat("Hello", user_id=USER)
    call_command("erase_user", USER, stdout=(preview := StringIO()))
    assert "conversations: 5" in preview.getvalue()
    assert Conversation.objects.count() == 5
    call_command("erase_user", USER, "--yes", stdout=StringIO())
    assert Conversation.objects.count() == 0
    assert AuditEntry.objects.about(USER).get().actor == "command line"


@pytest.mark.parametrize("busy_with", ["a waiting writer", "a long read"])
def test_scrubbing_gives_way_and_is_tried_again_later(
    transactional_db, run_jobs, monkeypatch, settings, busy_with
):
    if connection.vendor != "sqlite":
        pytest.skip("PostgreSQL's files are autovacuum's.")
    settings.LEASE_SECONDS = 3600  # Or on a slow machine it would give way to the renewal of its own lease.
    name = connection.settings_dict["NAME"]
    saved_chat("Hello")
    with closing(sqlite3.connect(name)) as other, monkeypatch.context() as busy:
        busy.setattr(scrubbing, "WRITERS_WAIT_SECONDS", 0)
        busy.setattr(scrubbing, "CHECK_EVERY_INSTRUCTIONS", 100)
        if busy_with == "a long read":
            other.executescript("BEGIN; SELECT count(*) FROM messages")
        else:
            busy.setattr(write_queue, "has_waiters", lambda: True)
        scrubbing.queue()
        run_jobs()
    later = Job.objects.get(kind="scrub", state=Job.State.QUEUED)
    assert later.due_at > timezone.now()

    scrubbing.queue()
    run_jobs()
    assert not Job.objects.filter(kind="scrub", state=Job.State.QUEUED).exists()
