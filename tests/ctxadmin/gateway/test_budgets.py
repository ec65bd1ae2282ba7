"""Budgets at two real gateways that share a database."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from decimal import Decimal
from uuid import uuid4

import anthropic
import httpx2
import pytest

from tests.support.claude import Answer, FakeClaude, message, streamed
from tests.support.gateway import MODEL, Gateway, label_headers
from tests.support.postgres import Postgres
from tests.support.waiting import wait_until

pytestmark = pytest.mark.services

A_CALL = Decimal("0.006")  # What `message` costs: far more than its short request shows.
CHEAP = "claude-haiku-4-5"
USER, APP, TAG, TAG_DEFAULT = (
    "users/{}/budget",
    "budgets/apps/{}",
    "budgets/tags/tenant/{}",
    "budgets/tags/{}/*",
)
HELLO = {"model": MODEL, "max_tokens": 100, "messages": [{"role": "user", "content": "Hello"}]}


class Claude(FakeClaude):
    request_queue_size = 128


@contextmanager
def two_gateways(folder, **settings):
    with Claude() as claude, Gateway(folder, claude.url, **settings) as site:
        site.claude, site.urls = claude, [site.gateway_url, site.start_another()]
        yield site


@pytest.fixture(scope="module")
def on_sqlite(tmp_path_factory):
    with two_gateways(tmp_path_factory.mktemp("budgets")) as site:
        yield site


@pytest.fixture(scope="module")
def on_postgresql(tmp_path_factory):
    with (
        Postgres() as postgres,
        two_gateways(tmp_path_factory.mktemp("budgets"), DATABASE_URL=postgres.url) as site,
    ):
        site.postgres = postgres
        yield site


@pytest.fixture
def site(request):
    return request.getfixturevalue(f"on_{getattr(request, 'param', 'sqlite')}")


@pytest.fixture
def name(site):
    """A user, an app and a tag that no other test has."""
    site.claude.requests.clear(), site.claude.answers.clear()
    return uuid4().hex


def labels(name):
    return {"user": name, "app": name, "tags": f"tenant:{name},{name}:any"}


def set_budget(site, name, path=USER, **budget):
    """Returns once both gateways know of it, which they show by refusing a model with no price."""
    route = f"/api/v1/{path.format(name)}"
    site.api.put(route, json={"daily_usd": 1, "block": True}).raise_for_status()
    site.claude.answers.extend([Answer({}, 404)] * 1000)
    for url in site.urls:
        probe = lambda: site.call(HELLO | {"model": "probe"}, url=url, **labels(name))  # noqa: B023, E731
        wait_until(lambda: probe().status_code == 402, 60, "the budget")  # noqa: B023
    site.claude.requests.clear(), site.claude.answers.clear()
    site.api.put(route, json={"block": True, **budget}).raise_for_status()


def spent(site, name):
    site.wait_until_recorded()
    return Decimal(site.api.get("/api/v1/spend", params={"app": name}).json()["total_usd"])


def refused(site, name):
    found = f"FROM costs_refusal WHERE app = '{name}' AND model <> 'probe'"
    return dict(site.rows(f"SELECT reason, SUM(calls) {found} GROUP BY reason"))


def slowly(request):
    time.sleep(0.1)
    reply = message(model=request["model"])
    return Answer(streamed(reply) if request.get("stream") else reply)


@pytest.mark.parametrize("site", ["sqlite", "postgresql"], indirect=True)
@pytest.mark.parametrize("path", [USER, TAG])
def test_forty_parallel_calls_pass_the_limit_by_one_call_at_most(site, name, path):
    set_budget(site, name, path, daily_usd=str(A_CALL * Decimal("6.5")))
    site.claude.answers.extend([slowly] * 40)

    def call(number):
        whose = labels(name) | ({} if path == USER else {"user": f"{name}-{number}"})
        return site.call(HELLO | {"stream": number % 3 == 0}, url=site.urls[number % 2], **whose).status_code

    with ThreadPoolExecutor(40) as pool:
        statuses = sorted(pool.map(call, range(40)))
    assert statuses == [200] * 7 + [402] * 33
    assert (len(site.claude.requests), spent(site, name)) == (7, 7 * A_CALL)
    assert refused(site, name) == {"spent": 33}


@pytest.mark.parametrize("path", [APP, TAG_DEFAULT])
def test_the_sdk_does_not_retry_a_spent_budget_and_a_raised_limit_holds_at_once(site, name, path):
    set_budget(site, name, path, daily_usd="0.001")
    headers = {f"x-ctxadmin-{key}": value for key, value in labels(name).items()}
    client = site.sdk(default_headers=headers, max_retries=5)
    client.messages.create(**HELLO)
    with pytest.raises(anthropic.APIStatusError, match="daily budget is spent") as caught:
        client.messages.create(**HELLO)
    assert (caught.value.status_code, caught.value.body["error"]["type"]) == (402, "billing_error")
    assert (len(site.claude.requests), refused(site, name)) == (1, {"spent": 1})
    site.api.put(f"/api/v1/{path.format(name)}", json={"daily_usd": 1, "block": True})
    client.messages.create(**HELLO)


@pytest.mark.parametrize("site", ["sqlite", "postgresql"], indirect=True)
def test_failures_fallbacks_unpriced_models_and_the_rate_limit(site, name):
    set_budget(site, name, daily_usd="0.001", fallback_model=CHEAP, calls_per_minute=3)
    call = lambda **fields: site.call(HELLO | fields, **labels(name))  # noqa: E731
    assert "house has no price" in call(model="house").json()["error"]["message"]
    assert call(model=None).status_code == 400
    site.claude.fail(529)
    assert call().status_code == 529
    assert [call().json()["model"] for _ in range(2)] == [MODEL, CHEAP]
    too_fast = call()
    assert (too_fast.status_code, 0 < int(too_fast.headers["retry-after"]) <= 60) == (429, True)
    assert spent(site, name) == A_CALL + Decimal("0.002")
    assert refused(site, name) == {"unpriced": 2, "fell_back": 1, "too_fast": 1}


def test_a_batch_is_refused_for_any_of_its_users_whose_budget_is_spent(site, name):
    def post(*users):
        requests = [{"custom_id": user, "params": HELLO | {"metadata": {"user_id": user}}} for user in users]
        return site.bot.post("/v1/messages/batches", json={"requests": requests})

    set_budget(site, name, daily_usd=0)
    answer = post("solvent", name)
    assert (answer.status_code, site.claude.requests) == (402, [])
    assert answer.json()["error"]["message"].endswith(f"daily budget is spent. The user is {name}.")
    site.claude.answers.append(Answer({"id": f"msgbatch_{name}"}))
    assert post("solvent", "another").status_code == 200


def test_a_body_that_cannot_be_read_is_not_replaced_for_a_fallback(site, name):
    set_budget(site, name, daily_usd=0, fallback_model=CHEAP)
    answer = site.bot.post("/v1/messages", content=b'{"model": "', headers=label_headers(**labels(name)))
    assert (answer.status_code, site.claude.requests) == (402, [])


def test_a_call_whose_bot_gave_up_while_it_waited_is_not_sent_and_holds_nothing(site, name):
    set_budget(site, name, daily_usd="0.001")
    failing = threading.Event()
    site.claude.answers.append(lambda request: failing.wait(60) and Answer({}, 500))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(site.call, **labels(name))
        wait_until(lambda: site.claude.requests)
        with pytest.raises(httpx2.ReadTimeout):
            site.bot.post("/v1/messages", json=HELLO, headers=label_headers(**labels(name)), timeout=1)
        site.bot.get("/healthz")
        failing.set()
    assert site.call("Again", **labels(name)).status_code == 200
    assert [request["messages"][0]["content"] for request in site.claude.requests] == ["Hello", "Again"]


def test_a_running_call_keeps_its_reservation_and_a_killed_gateways_lapses(site, name):
    set_budget(site, name, daily_usd="0.001")
    url, doomed = site.start_another(), site.server
    hang_up = threading.Event()
    site.claude.answers.append(lambda request: hang_up.wait(60) and Answer({}, 500))
    with ThreadPoolExecutor(2) as pool:
        pool.submit(site.call, url=url, **labels(name))
        wait_until(lambda: site.claude.requests)
        waiting = pool.submit(site.call, **labels(name))
        lapses = lambda: site.rows("SELECT MAX(expires) FROM costs_reservation WHERE is_held")  # noqa: E731
        first = lapses()
        wait_until(lambda: lapses() > first, 60, "a renewal")
        assert len(site.claude.requests) == 1
        doomed.kill()
        hang_up.set()
        assert waiting.result().status_code == 200


@pytest.mark.parametrize("site", ["postgresql"], indirect=True)
def test_without_the_database_a_spent_budget_stays_spent_and_other_calls_go_out(site, name):
    other = uuid4().hex
    set_budget(site, name, daily_usd=0), set_budget(site, other, daily_usd="0.001")
    assert site.call(**labels(name)).status_code == 402
    site.postgres.stop()
    try:
        assert [site.call(**labels(each)).status_code for each in (name, other)] == [402, 200]
    finally:
        site.postgres.start()
    wait_until(lambda: refused(site, name) == {"spent": 2}, 60, "the refusal's entry")
    assert site.call(**labels(other)).status_code == 402
