from decimal import Decimal
from uuid import uuid4

import pytest

from conversations.lab import runs
from tests.conversations.lab.chats import order_chat
from tests.support.chats import forgetful_chat, saved_chat


def replay(api, conversation, *candidates):
    return api.post(f"/conversations/{conversation.pk}/replay", {"candidates": candidates})


def test_items_come_in_the_order_of_the_candidates(api):
    tried = [{"strategy": "last_turns"}, {"strategy": "full"}, {"strategy": "hybrid", "token_budget": 1000}]
    window, full, hybrid = replay(api, order_chat(30), *tried).json()["items"]
    assert [each["facts_kept"] for each in (window, full, hybrid)] == [0, 1, 1]
    assert window["misses"] == [
        {"text": "48213", "kind": "identifier", "said_at": 0, "needed_at": 59, "turn": 30}
    ]
    assert Decimal(full["cost_usd"]) * 10**6 == 3 * full["input_tokens"] + 15 * full["output_tokens"]
    assert full["overhead_usd"] == "0"
    assert 0 < Decimal(hybrid["overhead_usd"]) < Decimal(hybrid["cost_usd"])


def test_the_tokens_are_those_of_the_contexts_that_a_bot_would_fetch(api):
    conversation, settings = order_chat(8), {"strategy": "token_window", "token_budget": 300}
    address = f"/conversations/{conversation.pk}/context"
    fetched = [api.post(address, settings | {"upto": upto}).json()["tokens"] for upto in range(1, 16, 2)]
    [item] = replay(api, conversation, settings).json()["items"]
    assert (item["input_tokens"], item["peak_tokens"]) == (sum(fetched), max(fetched))


def test_caching_changes_the_cost_and_not_the_tokens(api):
    tried = [{"strategy": "full", "cache": cache} for cache in (False, True)]
    plain, cached = replay(api, order_chat(60), *tried).json()["items"]
    assert plain["input_tokens"] == cached["input_tokens"]
    assert Decimal(cached["cost_usd"]) < Decimal(plain["cost_usd"]) / 2


def test_what_is_unknown_is_null(api):
    body = replay(api, saved_chat("Hello", "Hi", model="our-own"), {}).json()
    [item] = body["items"]
    assert (item["facts_kept"], item["cost_usd"], body["billed_usd"]) == (None, None, None)


def test_the_real_bill_comes_with_it(api):
    body = replay(api, forgetful_chat(12), {}).json()
    assert (body["calls"], body["billed_calls"], body["billed_usd"]) == (12, 12, "0.072")


@pytest.mark.parametrize("candidates", [[], [{}] * 41, [{"strategy": "magic"}], [{"token_budget": 0}]])
def test_bad_candidates_are_refused(api, candidates):
    response = replay(api, saved_chat("a", "b"), *candidates)
    assert (response.status_code, "detail" in response.json()) == (422, True)


def test_too_much_work_for_one_request_is_refused_with_the_limit(api, monkeypatch):
    monkeypatch.setattr(runs, "MAX_WORK_NOW", 3)
    assert "is 4; the limit is 3" in replay(api, saved_chat("a", "b"), {}, {}).json()["detail"]


def test_an_unknown_conversation_is_404(api):
    assert api.post(f"/conversations/{uuid4()}/replay", {"candidates": [{}]}).status_code == 404
