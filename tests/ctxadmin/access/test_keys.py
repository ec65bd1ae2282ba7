import re
from datetime import timedelta

import pytest
from django.utils import timezone

from ctxadmin.models import ApiKey
from tests.conftest import ApiClient
from tests.support.chats import saved_chat
from tests.support.claude import message
from tests.support.stored import tables_holding
from tests.support.urls import api_operations, filled

pytestmark = pytest.mark.django_db


def holder_of(secret):
    return ApiClient(headers={"Authorization": f"Bearer {secret}"})


def routes_open_to(client):
    ids = {"id": saved_chat("Hello").pk}
    return {
        f"{method} {route}"
        for method, route in api_operations()
        if client.generic(method, filled(route, lambda name: ids.get(name, 1)), "{}").status_code
        not in (401, 403)
    }


def test_a_full_key_opens_every_route_and_a_wrong_or_revoked_one_opens_none(api):
    assert len(routes_open_to(api)) == len(api_operations()) > 20
    assert routes_open_to(ApiClient()) == routes_open_to(holder_of("ctx_wrong")) == set()
    ApiKey.objects.get().revoke()
    assert routes_open_to(api) == set()
    assert "revoked" in api.get("/spend").json()["detail"]


def test_a_record_key_can_only_add_and_check_a_budget():
    assert routes_open_to(holder_of(ApiKey.issue("bot", "record")[1])) == {
        "POST /v1/traces",
        "POST /v1/logs",
        "POST /api/public/otel/v1/traces",
        "POST /api/public/scores",
        "POST /api/public/ingestion",
        "POST /api/v1/calls",
        "POST /api/v1/conversations",
        "POST /api/v1/conversations/{id}/messages",
        "POST /api/v1/conversations/{id}/feedback",
        "GET /api/v1/users/{user_id}/budget",
    }


def test_the_answers_to_a_record_key_hold_nothing_that_was_said_earlier():
    chat = saved_chat("XQZVJ asks", "XQZVJ answers", system_prompt="XQZVJ", metadata={"a": "XQZVJ"})
    bot, same = holder_of(ApiKey.issue("bot", "record")[1]), {"user_id": "u", "session_id": chat.session_id}
    said = {"messages": [{"role": "user", "content": "More"}]}
    answers = [
        bot.post("/conversations", same),
        bot.post(f"/conversations/{chat.pk}/messages", said),
        bot.post("/calls", {**same, "request": said, "response": message()}),
    ]
    assert [(each.status_code < 300, "XQZVJ" in each.text) for each in answers] == [(True, False)] * 3


def test_the_page_shows_a_key_once_then_its_last_use_and_revokes_it(admin_client, time_machine):
    made = admin_client.post("/keys/new/", {"name": "support-bot", "scope": "full"})
    [secret] = set(re.findall(r"ctx_[\w-]{43}", made.text))
    assert "no-store" in made["Cache-Control"]
    assert tables_holding(secret) == set()
    before = admin_client.get("/keys/").text
    assert secret not in before
    assert "Never" in before

    for _ in range(2):
        time_machine.move_to(timezone.now() + timedelta(hours=1), tick=False)
        assert holder_of(secret).get("/spend").status_code == 200
        assert ApiKey.objects.get().last_used_at == timezone.now()
    assert "Never" not in admin_client.get("/keys/").text

    admin_client.post(f"/keys/{ApiKey.objects.get().pk}/revoke/")
    assert holder_of(secret).get("/spend").status_code == 401
