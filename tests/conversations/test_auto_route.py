"""`auto` through the API: the default, and what it learns from outside a conversation."""

from datetime import UTC, datetime, timedelta
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection
from django.utils import timezone

from conversations.cache_inputs import cache_rates
from conversations.models import Policy
from ctxadmin.settings import product
from ctxkit.models import Job
from tests.support.chats import order_chat, saved_chat

pytestmark = pytest.mark.django_db

NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)


def chat_on(day, minutes_apart=20, messages=20, **fields):
    times = (NOON + timedelta(days=day, minutes=minutes_apart * (at // 2)) for at in range(messages))
    return saved_chat(*({"content": f"Line at {at}", "created_at": at} for at in times), **fields)


def fetch(api, conversation, **body):
    return api.post(f"/conversations/{conversation.pk}/context", body).json()


def test_a_new_installation_has_auto_and_the_cheapest_haiku(api, settings):
    settings.SUMMARY_MODEL = product.SUMMARY_MODEL
    answer = fetch(api, order_chat(3))
    assert (answer["strategy"], answer["cache_ttl"]) == ("auto", "5m")
    assert "The whole history fits" in answer["reasons"][0]
    assert Policy.objects.default().effective_summary_model == "claude-haiku-5-5"


@pytest.mark.parametrize(("in_use", "strategy"), [(True, "hybrid"), (False, "auto")])
def test_an_installation_in_use_keeps_the_policy_that_it_had_not_yet_stored(in_use, strategy):
    if in_use:
        order_chat(3)
    Policy.objects.all().delete()
    migration = import_module("conversations.migrations.0015_policy_settings")
    migration.keep_the_default_policy(apps, SimpleNamespace(connection=connection))
    assert Policy.objects.default().strategy == strategy


@pytest.mark.parametrize(
    ("earlier", "lifetime"),
    [
        ({"day": -1}, "1h"),
        ({"day": -1, "user_id": "other"}, "1h"),
        ({"day": -1, "minutes_apart": 1}, "5m"),
        ({"day": -1, "app": "other"}, "5m"),
        ({"day": -1, "is_sample": True}, "5m"),
        ({"day": 1}, "5m"),
    ],
)
def test_a_first_call_goes_by_earlier_pauses_in_the_same_app(api, earlier, lifetime):
    chat_on(**{"app": "shop"} | earlier)
    assert fetch(api, chat_on(0, messages=1, app="shop"))["cache_ttl"] == lifetime


def test_the_users_own_pauses_outrank_the_apps(api):
    chat_on(-2, minutes_apart=1, app="shop")
    for day in range(3):
        chat_on(-3 - day, app="shop", user_id="other")
    assert fetch(api, chat_on(0, messages=1, app="shop"))["cache_ttl"] == "5m"


def test_a_lifetime_turns_markers_on_unless_they_are_turned_off(api):
    chat = order_chat(3)
    assert fetch(api, chat, strategy="full", cache_ttl="1h")["cache_ttl"] == "1h"
    assert "cache_control" not in str(fetch(api, chat, strategy="full", cache_ttl="1h", cache=False))


@pytest.mark.parametrize(
    ("model", "read"), [("claude-sonnet-4-6", 0.1), ("claude-opus-5-5", 0.05), ("ours", 0.1)]
)
def test_the_rates_are_the_models_own(model, read):
    assert cache_rates(model, timezone.now()) == pytest.approx((read, 1.25, 2))


def test_claude_is_not_paid_for_memory_while_the_whole_history_is_sent(api, claude):
    chat = order_chat(30)
    fetch(api, chat)
    assert not Job.objects.filter(kind="remember").exists()
    fetch(api, chat, token_budget=400)
    assert Job.objects.filter(kind="remember").exists()
