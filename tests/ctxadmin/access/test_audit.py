import csv
import io
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from ctxadmin.access import audit
from ctxadmin.models import ApiKey, AuditEntry
from tests.support.chats import saved_chat
from tests.support.claude import message
from tests.support.people import signed_in_as
from tests.support.stored import tables_holding


@pytest.fixture
def chat(db):
    return saved_chat("My order is XQZVJ.", "Found it.", user_id="kim")


def log():
    return list(
        AuditEntry.objects.order_by("pk").values_list("actor", "action", "user_id", "conversation_id")
    )


def test_a_sitting_with_a_conversation_is_one_reading(chat, time_machine):
    viewer = signed_in_as("viewer")
    for tab in ("", "context/", "summary/", ""):
        viewer.get(chat.get_absolute_url() + tab)
    assert log() == [("viewer", "read", "kim", chat.pk)]
    time_machine.move_to(timezone.now() + audit.REPEAT_WINDOW + timedelta(seconds=1))
    viewer.get(chat.get_absolute_url())
    assert len(log()) == 2


def test_the_log_tells_what_a_form_did_to_prices_and_the_bill(db):
    finance = signed_in_as("finance")
    finance.post("/costs/prices/upload/", {"file": io.BytesIO(b"model,input,output\nhouse,1,2")})
    finance.post("/costs/prices/discounts/new/", {"percent": "15", "starts_on": "2026-12-01"})
    finance.post("/costs/invoice/forget/", {"from": "2026-12-01", "to": "2026-12-02"})
    assert [entry.detail.partition(" (")[0] for entry in AuditEntry.objects.order_by("pk")] == [
        "A preview, which saved nothing",
        "Saved 15% off Claude from 2026-12-01",
        "Removed what was billed from 2026-12-01 to 2026-12-02",
    ]


def test_a_refused_visit_is_no_reading(chat):
    finance = signed_in_as("finance")
    assert finance.get(chat.get_absolute_url()).status_code == 403
    assert "login" in finance.post(f"/admin/conversations/conversation/{chat.pk}/delete/")["Location"]
    assert log() == []


def test_a_key_is_named_for_what_it_reads_and_changes_but_not_for_what_it_records(chat, api):
    api.post("/calls", {"user_id": "kim", "response": message()})
    api.post(f"/conversations/{chat.pk}/context", {})
    api.post(f"/conversations/{chat.pk}/summaries", {"summary": "They ordered."})
    api.put("/users/kim/budget", {"daily_usd": "1"})
    key = f"key tests ({ApiKey.objects.get().hint})"
    assert log() == [
        (key, "read", "kim", chat.pk),
        (key, "changed", "kim", chat.pk),
        (key, "changed", "kim", None),
    ]


def test_an_export_names_each_conversation_or_its_user(chat, admin_client, tmp_path):
    other = saved_chat("Hello", user_id="lee")
    admin_client.post("/import/export/", {"ids": [chat.pk, other.pk]})
    assert set(log()) == {("admin", "exported", "kim", chat.pk), ("admin", "exported", "lee", other.pk)}
    call_command("export_conversations", tmp_path / "kim.jsonl", "--user", "kim")
    assert log()[-1] == (audit.COMMAND_LINE, "exported", "kim", None)


def test_the_admin_is_no_way_around_the_log(chat, admin_client):
    admin_client.get(f"/admin/conversations/message/{chat.messages.current()[0].pk}/change/")
    admin_client.get("/admin/conversations/message/")
    admin_client.post(f"/admin/conversations/conversation/{chat.pk}/delete/", {"post": "yes"})
    assert log() == [
        ("admin", "read", "kim", chat.pk),
        ("admin", "listed", "", None),
        ("admin", "deleted", "kim", chat.pk),
    ]
    entry = f"/admin/ctxadmin/auditentry/{AuditEntry.objects.first().pk}"
    assert {admin_client.post(f"{entry}/{verb}/").status_code for verb in ("change", "delete")} == {403}


def test_a_search_is_logged_without_its_words(chat, admin_client, api):
    admin_client.get("/conversations/", {"q": "XQZVJ"})
    api.get("/conversations", {"q": "XQZVJ", "user_id": "kim"})
    assert [entry[1:3] for entry in log()] == [("listed", ""), ("listed", "kim")]
    assert "ctxadmin_auditentry" not in tables_holding("XQZVJ")


def test_the_download_follows_the_filters_and_holds_no_formula(db, admin_client):
    for user_id in ("=1+1", "lee"):
        admin_client.get(saved_chat("Hello", user_id=user_id).get_absolute_url())
    download = admin_client.get("/privacy/audit-log.csv", {"user": "=1+1", "action": "read"})
    [row] = csv.DictReader(download.getvalue().decode("utf-8-sig").splitlines())
    assert (row["actor"], row["user_id"]) == ("admin", "'=1+1")
    assert log()[-1][:2] == ("admin", "exported")


@pytest.mark.parametrize(
    "query", ["since=soon", "until=9999-12-31", "conversation=7", "cursor=x", "action=x"]
)
def test_a_bad_filter_lists_nothing(chat, admin_client, query):
    admin_client.get(chat.get_absolute_url())
    response = admin_client.get(f"/privacy/?{query}")
    assert (response.status_code, response.context["page"].items) == (200, [])
