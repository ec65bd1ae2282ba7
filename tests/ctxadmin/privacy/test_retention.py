from datetime import UTC, datetime

import pytest
import time_machine

from conversations.models import Conversation
from costs.models import Alert
from ctxadmin import tasks
from ctxadmin.models import AuditEntry
from ctxadmin.privacy import retention
from tests.support.chats import saved_chat
from tests.support.stored import tables_holding

pytestmark = pytest.mark.django_db


def on(month, day, hour=12):
    return time_machine.travel(datetime(2026, month, day, hour, tzinfo=UTC))


def test_what_is_older_than_the_limit_goes_and_its_spend_stays(customer, api, settings, run_jobs):
    with on(1, 10):
        api.get(f"/conversations/{customer('departed', 'XQZVJ').pk}/messages")
    with on(3, 10):
        customer("recent", "KWPYF")
    spend, kept = api.get("/spend").json(), tables_holding("KWPYF")
    with on(3, 20):
        tasks.apply_retention()
        run_jobs()
        assert Conversation.objects.count() == 2
        settings.RETENTION_DAYS = 30
        for _ in range(2):
            tasks.apply_retention()
            run_jobs()
    assert tables_holding("XQZVJ") == set()
    assert tables_holding("departed") == {"costs_budget"}  # The operator's setting, which has no age.
    assert tables_holding("KWPYF") == kept
    assert api.get("/spend").json() == spend
    assert api.get("/spend", {"user_id": "recent"}).json()["calls"] == 8
    assert AuditEntry.objects.about("departed").filter(action="read").exists()
    assert AuditEntry.objects.get(action="erased").detail == "Retention of 30 days: 1 conversations"


def test_age_is_counted_in_local_days_from_the_last_message(settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    saved_chat({"content": "Old", "created_at": "2026-03-09T14:59:00Z"})
    lively = saved_chat(
        {"content": "Older", "created_at": "2025-01-01T00:00:00Z"},
        {"content": "Just in", "created_at": "2026-03-09T15:00:00Z"},
    )
    with on(3, 20, hour=3):
        assert retention.apply(10) == 1
    assert Conversation.objects.get() == lively


def test_the_recipients_of_an_old_alert_go_with_it():
    with on(1, 10):
        Alert.objects.create(kind="test").deliveries.create(address="xqzvj@example.com")
    assert tables_holding("xqzvj") == {"costs_delivery"}
    with on(3, 20):
        retention.apply(7)
    assert tables_holding("xqzvj") == set()


def test_a_short_retention_neither_resets_a_monthly_budget_nor_repeats_its_alert(customer, api):
    with on(3, 2):
        customer("spender", "XQZVJ")
        api.put("/users/spender/budget", {"daily_usd": "9", "monthly_usd": "0.04", "block": True})
    with on(3, 20):
        assert retention.apply(7) == 1
        assert api.get("/users/spender/budget").json()["allowed"] is False
    assert [alert.period for alert in Alert.objects.all()] == ["month"]
    with on(4, 20):
        retention.apply(7)
    assert tables_holding("spender") == {"costs_budget"}


def test_a_conversation_that_is_kept_keeps_its_old_charges(customer, api):
    with on(1, 10):
        chat = customer("loyal", "XQZVJ")
    with on(3, 20):
        api.post(f"/conversations/{chat.pk}/messages", {"messages": [{"role": "user", "content": "Back"}]})
        assert retention.apply(30) == 0
    assert api.get("/spend", {"user_id": "loyal"}).json()["calls"] == 8
