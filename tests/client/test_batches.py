"""Message Batches through the real SDK. What the client sends is then given to ctxadmin."""

import asyncio
import json

import anthropic
import httpx2
import pytest

from costs.models import Charge
from ctxadmin_client import Ctxadmin, conversation
from tests.client.conftest import ASK, sdk
from tests.support.claude import message

HALF_PRICE = 3_000_000
RESULTS = [
    {"custom_id": "b", "result": {"type": "succeeded", "message": message(id="msg_b")}},
    {"custom_id": "a", "result": {"type": "succeeded", "message": message(id="msg_a")}},
    {"custom_id": "c", "result": {"type": "expired"}},
]


def batch_api(request):
    if request.url.path.endswith("/results"):
        return httpx2.Response(200, stream=httpx2.ByteStream("\n".join(map(json.dumps, RESULTS)).encode()))
    results_url = str(request.url.join("/v1/messages/batches/batch_1/results"))
    return httpx2.Response(200, json={"id": "batch_1", "results_url": results_url})


def batches(model, ctxadmin):
    return sdk(
        model, ctxadmin, http_client=httpx2.Client(transport=httpx2.MockTransport(batch_api))
    ).messages.batches


def requests(**users):
    return [
        {"custom_id": name, "params": ASK | {"metadata": {"user_id": user}}} for name, user in users.items()
    ]


def charges(api, calls):
    assert {api.post("/calls", call).status_code for call in calls} == {200}
    return {charge.key: (charge.user_id, charge.cost_nanos) for charge in Charge.objects.all()}


def test_each_result_is_charged_once_to_the_user_of_its_request(model, ctxadmin, recorded, api):
    with conversation("nightly-job", tags={"feature": "digest"}):
        batches(model, ctxadmin).create(requests=requests(a="ada", b="bob", c="cy"))
    assert recorded() == []
    for _ in range(2):
        with conversation("poller"):
            assert len(list(batches(model, ctxadmin).results("batch_1"))) == 3

    assert [(call["user_id"], call["tags"]) for call in recorded()] == [
        (user, {"feature": "digest"}) for user in ("bob", "ada", "cy")
    ]
    assert recorded()[0]["request"]["messages"] == ASK["messages"]
    assert charges(api, recorded()) == {"msg_a": ("ada", HALF_PRICE), "msg_b": ("bob", HALF_PRICE)}


def test_a_batch_for_one_user_belongs_to_the_block_that_made_it(model, ctxadmin, recorded):
    async def run():
        http = httpx2.AsyncClient(transport=httpx2.MockTransport(batch_api))
        async with sdk(model, ctxadmin, anthropic.AsyncAnthropic, http_client=http) as bot:
            with conversation("ada"):
                await bot.beta.messages.batches.create(requests=requests(a="hash", b="hash", c="hash"))
            return [result async for result in await bot.beta.messages.batches.results("batch_1")]

    asyncio.run(run())
    assert [call["user_id"] for call in recorded()] == ["ada"] * 3


@pytest.mark.parametrize("read", [iter, list])
def test_another_process_names_each_results_user_itself(read, model, ctxadmin, recorded, api):
    for result in read(batches(model, ctxadmin).results("batch_1")):
        ctxadmin.record(result, user_id=f"user-{result.custom_id}")

    assert charges(api, recorded()) == {"msg_a": ("user-a", HALF_PRICE), "msg_b": ("user-b", HALF_PRICE)}


def test_a_batch_too_big_for_the_buffer_keeps_its_users_and_its_cost(model, collector, api):
    asked = [
        each | {"params": each["params"] | {"system": "x" * 9000}} for each in requests(a="ada", b="bob")
    ]
    with Ctxadmin(collector.url, "ctx_key", timeout=30, buffer_bytes=8000) as ctxadmin:
        batches(model, ctxadmin).create(requests=asked)
        list(batches(model, ctxadmin).results("batch_1"))

    assert sum(ctxadmin.shortened.values()) == 2
    assert charges(api, collector.calls) == {"msg_a": ("ada", HALF_PRICE), "msg_b": ("bob", HALF_PRICE)}
