"""Separate web, worker, beat and gateway roles behind nginx, with real PostgreSQL, Redis and SMTP servers."""

import json
import subprocess
import threading
from uuid import uuid4

import httpx2
import pytest

from tests.benchmarks import faults
from tests.support.chats import order_talk
from tests.support.claude import message, usual
from tests.support.cluster import Cluster
from tests.support.programs import program
from tests.support.waiting import wait_until

pytestmark = pytest.mark.services

TALK = [{"role": "assistant" if n % 2 else "user", "content": text} for n, text in enumerate(order_talk())]
SLOW_THREADS = 8  # Four on each of two machines.


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


def overspend(cluster, user_id):
    api = cluster.site.api
    api.put(f"/api/v1/users/{user_id}/budget", json={"daily_usd": "0.005"}).raise_for_status()
    assert api.post("/api/v1/calls", json={"user_id": user_id, "response": message()}).json()["cost_usd"]
    return wait_until(lambda: cluster.mail_about(user_id), 120, "the alert")[0]


def test_a_chat_is_uploaded_found_summarised_edited_and_sent_and_its_user_is_alerted_on(cluster):
    api, operator = cluster.site.api, cluster.site.sign_in()
    line = json.dumps({"user_id": "main-flow", "messages": TALK})
    assert operator.post("/import/", files={"file": ("chats.jsonl", line.encode())}).status_code == 302
    query = {"user_id": "main-flow", "q": "4821"}
    [chat] = wait_until(lambda: api.get("/api/v1/conversations", params=query).json()["items"])
    page, route = f"/conversations/{chat['id']}/", f"/api/v1/conversations/{chat['id']}"
    assert page in operator.get("/conversations/?q=4821").text
    assert "48213" in operator.get(page).text

    assert operator.post(f"{page}summary/roll/").status_code < 400
    summaries = wait_until(lambda: api.get(f"{route}/summaries").json()["items"])
    assert summaries[0]["source"] == "model"
    for edit in ["They want it gift-wrapped.", "They want it by Friday."]:
        api.post(f"{route}/summaries", json={"summary": edit}).raise_for_status()
        for _ in range(2):  # The proxy takes the web machines in turn, and each has a cache of its own.
            assert (
                edit in api.post(f"{route}/context", json={"strategy": "summary", "token_budget": 600}).text
            )

    mail = overspend(cluster, "main-flow")
    assert mail["To"] == "ops@example.com"
    assert f"{cluster.proxy.url}/costs/" in mail.get_body(["plain"]).get_content()


def test_an_erased_users_words_are_in_no_table_and_in_neither_web_machines_cache(cluster):
    api, ids = cluster.site.api, {"id": str(uuid4()), "user_id": "leaving-4471"}

    def arrive(words):
        talk = [{"role": "user", "content": f"I prefer {words}."}, *TALK[1:]]
        chat = api.post("/api/v1/conversations", json={**ids, "messages": talk}).raise_for_status().json()
        return f"/api/v1/conversations/{chat['id']}"

    def contexts(route):
        """The proxy takes the web machines in turn."""
        return [api.post(f"{route}/context", json={"strategy": "full"}).text for _ in range(2)]

    def dump():
        return subprocess.check_output([program("pg_dump"), cluster.postgres.url], text=True).lower()

    route = arrive("xqzvj")
    cluster.claude.reply("They prefer xqzvj.")
    api.post(f"{route}/summaries", json={}).raise_for_status()
    wait_until(lambda: api.get(f"{route}/summaries").json()["items"], what="the summary")
    overspend(cluster, ids["user_id"])
    assert all("xqzvj" in each for each in [*contexts(route), dump()])
    spend = api.get("/api/v1/spend").json()

    api.post(f"/api/v1/users/{ids['user_id']}/erase").raise_for_status()

    assert [word for word in ("xqzvj", ids["user_id"]) if word in dump()] == []
    assert api.get("/api/v1/spend").json() == spend
    assert all("teal" in each and "xqzvj" not in each for each in contexts(arrive("teal")))


def test_the_status_page_hears_from_every_worker_and_the_schedule(cluster):
    alive = "SELECT DISTINCT service FROM ctxadmin_heartbeat WHERE seen_at > now() - interval '30 s'"
    wait_until(lambda: len(cluster.rows(alive)) == 3)
    page = cluster.site.sign_in().get("/status/").text
    assert "--role" not in page  # The remedy for a silent role.
    assert all(server in page for server in ["PostgreSQL", "Redis at", "SMTP at"])


def test_behind_the_proxy_everything_is_https_and_the_deployment_checks_pass(cluster):
    operator = cluster.site.sign_in()
    assert {cookie.name: cookie.secure for cookie in operator.cookies.jar} == {
        "csrftoken": True,
        "sessionid": True,
    }
    assert "max-age" in operator.get("/").headers["Strict-Transport-Security"]
    assert operator.get("/static/css/theme.css").status_code == 200
    direct = cluster.site.server.url
    assert httpx2.get(f"{direct}/", trust_env=False).headers["Location"].startswith("https://")
    assert httpx2.get(f"{direct}/healthz", trust_env=False).status_code == 200
    assert "no issues" in cluster.site.run("check", "--deploy", "--fail-level", "WARNING").stdout


def test_an_alert_is_mailed_while_every_job_thread_waits_for_claude(cluster):
    api, waiting, released = cluster.site.api, [], threading.Event()

    def stall(request):
        waiting.append(request)
        released.wait()
        return usual(request)

    cluster.claude.answers.extend([stall] * SLOW_THREADS)
    try:
        for n in range(SLOW_THREADS + 2):
            chat = api.post("/api/v1/conversations", json={"user_id": f"slow-{n}", "messages": TALK}).json()
            api.post(f"/api/v1/conversations/{chat['id']}/summaries", json={}).raise_for_status()
        wait_until(lambda: len(waiting) == SLOW_THREADS, 120, "every thread to be taken")
        overspend(cluster, "in-a-hurry")
        assert cluster.rows("SELECT 1 FROM ctxkit_job WHERE state = 'queued'")
    finally:
        released.set()
    wait_until(lambda: not cluster.rows("SELECT 1 FROM ctxkit_job WHERE state IN ('queued', 'running')"), 120)


def test_nothing_is_lost_when_each_part_fails_in_turn_under_load(cluster):
    load = faults.run(cluster, faults.FAULTS, seconds=1, bots=2)
    assert faults.losses(cluster, load) == {}
    assert cluster.rows("SELECT 1 FROM ctxkit_job WHERE attempts > 1 AND state = 'done'")

    load.chats[0].acknowledged.append("msg_never_sent")
    load.chats[0].messages.pop()
    load.gateway.billed["msg_never_relayed"] = "nobody"
    assert set(faults.losses(cluster, load)) == {
        "calls lost",
        "transcripts that differ",
        "relayed calls lost",
    }
