"""The client against ctxadmin itself, over HTTP."""

import asyncio
from decimal import Decimal

import anthropic
import pytest

from conversations.models import Conversation
from ctxadmin_client import Ctxadmin, CtxadminError, conversation
from tests.client.conftest import ASK, sdk
from tests.support.stored import tables_holding


@pytest.fixture
def ctxadmin(live_server, api_key):
    with Ctxadmin(live_server.url, api_key, app="shop", timeout=30) as client:
        yield client


def test_a_bot_keeps_no_history_and_an_operators_edit_reaches_it(bot, model, ctxadmin, api):
    def answer(text, **settings):
        with conversation("u", "s"):
            bot.messages.create(**ctxadmin.context("u", "s", text, system="Be brief.", **settings))

    questions = [f"Does the lamp come in shade {turn}? " * 10 for turn in range(10)]
    for question in questions:
        answer(question)
    assert ctxadmin.flush()
    assert len(model.requests[-1]["messages"]) == 19
    stored = Conversation.objects.get()
    api.post(f"/conversations/{stored.pk}/summaries", {"summary": "The order is 48213."})

    for _ in range(2):
        answer("Which order?", strategy="summary", token_budget=800)

    assert ctxadmin.flush()
    assert "The order is 48213." in str(model.requests[-1])
    stored.refresh_from_db()
    assert [each.content for each in stored.messages.current()[::2]] == [*questions, *["Which order?"] * 2]
    assert (stored.app, stored.system_prompt, stored.cost_nanos) == ("shop", "Be brief.", 12 * 6_000_000)
    assert not tables_holding(bot.api_key)


@pytest.mark.parametrize("user", ["team/a b?#%2F", "..", "王"])
def test_a_blocking_budget_is_seen_whatever_the_users_id(bot, ctxadmin, api, user):
    escaped = "".join(f"%{byte:02X}" for byte in user.encode())
    assert api.put(f"/users/{escaped}/budget", {"daily_usd": "0.005", "block": True}).status_code == 200
    assert ctxadmin.budget(user).allowed

    with conversation(user):
        bot.messages.create(**ASK)
    ctxadmin.flush()

    budget = asyncio.run(ctxadmin.abudget(user))
    assert (budget.allowed, budget.spent_today_usd) == (False, Decimal("0.006"))


def test_a_failed_call_and_its_retry_leave_one_turn_and_one_charge(model, ctxadmin):
    model.fail(429, "rate_limit_error", headers={"retry-after-ms": "1"})

    async def ask():
        with conversation("u", "s"):
            request = await ctxadmin.acontext("u", "s", "Hello")
            async with sdk(model, ctxadmin, anthropic.AsyncAnthropic, max_retries=1) as bot:
                await bot.messages.create(**request)

    asyncio.run(ask())

    assert ctxadmin.flush()
    stored = Conversation.objects.get()
    assert (stored.message_count, stored.failed_calls, stored.cost_nanos) == (2, 1, 6_000_000)


def test_a_wrong_key_is_an_error_with_its_status(live_server):
    with Ctxadmin(live_server.url, "ctx_wrong") as client, pytest.raises(CtxadminError) as error:
        client.context("u", "s", "Hello")

    assert error.value.status == 401


def test_feedback_waits_for_the_reply_that_it_scores(bot, ctxadmin, api):
    with conversation("u", "s"):
        bot.messages.create(**ASK)
    asyncio.run(ctxadmin.afeedback("u", "s", 0, name="thumbs", comment="Wrong lamp"))
    [flag] = api.get(f"/conversations/{Conversation.objects.get().pk}/flags").json()["items"]
    assert (flag["kind"], flag["subject"], flag["position"]) == ("bad_feedback", "thumbs", 1)
    with pytest.raises(CtxadminError, match="422"):
        ctxadmin.feedback("u", "s", 5)
