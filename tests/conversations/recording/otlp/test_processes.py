"""A later batch relabels calls that another process recorded, or one that has since been killed."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from decimal import Decimal

import pytest

from tests.support.ports import free_port
from tests.support.postgres import scratch_database
from tests.support.server import Installation
from tests.support.spans import export, model_span, span

pytestmark = pytest.mark.services


@pytest.fixture(params=["SQLite", "PostgreSQL"])
def site(request, tmp_path):
    database = scratch_database() if request.param == "PostgreSQL" else nullcontext("")
    with database as url, closing(Installation(tmp_path, DATABASE_URL=url)) as site:
        yield site


def trace(user):
    """Its call, which names nobody, and then its root."""
    root = span({"user.id": user, "session.id": "s", "ctxadmin.tags": "tenant:acme"})
    return model_span(user, traceId=root["traceId"], parentSpanId=root["spanId"]), root


def test_a_root_relabels_its_call_across_a_restart_and_across_two_servers(site):
    def send(server, one):
        assert site.api.post(f"{server.url}/v1/traces", json=export("shop", one)).json() == {}

    def get(path, **query):
        return site.api.get(f"/api/v1/{path}", params=query).json()

    def spend(by):
        return {each["key"]: Decimal(each["cost_usd"]) for each in get("spend", group_by=by)["groups"]}

    cost, racing = Decimal("0.006"), [f"racing-{number}" for number in range(10)]
    (call, root), killed = trace("restarted"), site.serve("--role", "web")
    site.api.put("/api/v1/users/restarted/budget", json={"daily_usd": "0.005", "block": True})
    send(killed, call)
    assert (spend("user"), get("users/restarted/budget")["allowed"]) == ({"unknown": cost}, True)
    killed.kill()
    one, other = (site.serve("--role", "web", port=port, wait=False) for port in (site.port, free_port()))
    one.wait_until_ready(), other.wait_until_ready()
    send(one, root)
    for server, each in zip((one, other), trace("in-turn"), strict=True):
        send(server, each)
    with ThreadPoolExecutor(2) as pool:
        for user in racing:
            list(pool.map(send, (one, other), trace(user)))

    users = ["restarted", "in-turn", *racing]
    assert spend("user") == dict.fromkeys(users, cost)
    assert spend("tag:tenant") == {"acme": cost * len(users)}
    assert get("users/restarted/budget")["allowed"] is False
    assert site.rows("SELECT user_id, threshold FROM costs_alert") == [("restarted", 100)]
    chats = [
        (each["user_id"], each["session_id"], each["message_count"]) for each in get("conversations")["items"]
    ]
    assert sorted(chats) == [(user, "s", 2) for user in sorted(users)]
