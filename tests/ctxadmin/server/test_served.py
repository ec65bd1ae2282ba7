"""A real `serve` with one thread for the API, on PostgreSQL behind PgBouncer in transaction mode."""

import gzip
import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from types import SimpleNamespace

import psutil
import psycopg
import pytest

from ctxadmin.incoming import LIMIT
from tests.support.claude import Answer, FakeClaude, message
from tests.support.pgbouncer import pgbouncer
from tests.support.postgres import Postgres
from tests.support.server import Installation
from tests.support.waiting import wait_until

pytestmark = pytest.mark.services

CHATS = 20  # More than the process has connections to the database.


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Postgres() as postgres, FakeClaude() as claude, pgbouncer(postgres) as url:
        with psycopg.connect(postgres.url, autocommit=True) as connection:
            connection.execute("ALTER DATABASE postgres SET timezone = 'Asia/Tokyo'")
        settings = {"ANTHROPIC_API_KEY": "sk-ant-test", "ANTHROPIC_BASE_URL": claude.url}
        folder = tmp_path_factory.mktemp("served")
        with closing(Installation(folder, DATABASE_URL=url, CTXADMIN_WEB_THREADS="1", **settings)) as site:
            # Both find an empty database, and only one may migrate it.
            servers = [site.serve("--role", role, wait=False) for role in ("beat", "web")]
            for server in servers:
                server.wait_until_ready()
            servers[0].stop()
            yield SimpleNamespace(site=site, postgres=postgres, claude=claude, operator=site.sign_in())


def call(user_id, **fields):
    request = {"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": f"I am {user_id}."}]}
    return {"user_id": user_id, "session_id": "s", "request": request, "response": message(), **fields}


def record(site, user_id, **fields):
    return site.api.post("/api/v1/calls", json=call(user_id, **fields)).raise_for_status().json()


def test_recording_pages_exports_and_backups_work_through_pgbouncer(stack, tmp_path):
    site, operator = stack.site, stack.operator
    pk = record(site, "pooled", created_at="2026-03-01T20:00:00Z")["conversation_id"]

    [day] = site.api.get("/api/v1/spend?user_id=pooled").json()["days"]
    assert (day["date"], day["cost_usd"]) == ("2026-03-01", "0.006")
    for path in ["/conversations/?q=pooled", f"/conversations/{pk}/", f"/conversations/{pk}/context/"]:
        assert "I am " in operator.get(path).text
    assert [operator.get(path).status_code for path in ("/", "/costs/", "/status/", "/healthz")] == [200] * 4
    assert "pooled" in operator.get("/privacy/audit-log.csv").text
    for _ in range(8):  # More than there are connections, were one left open each time.
        assert "I am pooled." in operator.post("/import/export/", data={"ids": pk}).text
    site.run("backup", tmp_path / "backup.gz")
    assert b"I am pooled." in gzip.decompress((tmp_path / "backup.gz").read_bytes())
    assert site.api.post("/api/v1/users/pooled/erase").json()["messages"] == 2


def test_a_call_is_served_while_bodies_hang(stack):
    site = stack.site
    body = json.dumps(call("slow sender")).encode()
    with ExitStack() as connections:
        for key in ["wrong", site.key] * 100:
            sender = connections.enter_context(socket.create_connection(("127.0.0.1", site.port), 60))
            head = f"POST /api/v1/calls HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {key}\r\n"
            sender.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body[:50])

        assert record(site, "beside bodies")["cost_usd"] == "0.006"

        sender.sendall(body[50:])
        assert sender.recv(12) == b"HTTP/1.1 200"


def test_a_call_is_served_while_chats_trials_and_counts_wait_for_claude(stack):
    site, operator, claude = stack.site, stack.operator, stack.claude
    answer_now, before = threading.Event(), len(claude.requests)

    def slowly(request):
        answer_now.wait(60)
        return Answer(message("Slowly.") if "max_tokens" in request else {"input_tokens": 4321})

    ids = [record(site, f"chatter {number}")["conversation_id"] for number in range(CHATS)]
    claude.answers.extend([slowly] * CHATS)
    question = {"message": "Well?"}
    with ThreadPoolExecutor(CHATS) as pool:
        count = pool.submit(operator.post, f"/conversations/{ids[0]}/context/count/")
        trial = pool.submit(operator.post, f"/conversations/{ids[1]}/try/", data=question)
        chats = [
            pool.submit(site.api.post, f"/api/v1/conversations/{pk}/chat", json=question) for pk in ids[2:]
        ]
        wait_until(lambda: len(claude.requests) == before + CHATS)

        assert record(site, "beside chats")["cost_usd"] == "0.006"
        assert operator.get("/").status_code == 200
        assert not any(each.done() for each in [count, trial, *chats])
        answer_now.set()

    assert "4,321" in count.result().text
    assert all("Slowly." in each.result().text for each in [trial, *chats])


def test_a_chunked_and_compressed_body_is_recorded(stack):
    body = gzip.compress(json.dumps(call("chunked")).encode())
    headers = {"Content-Encoding": "gzip"}
    response = stack.site.api.post("/api/v1/calls", content=iter([body[:9], body[9:]]), headers=headers)
    assert response.json()["cost_usd"] == "0.006"


def test_an_upload_past_the_size_limit_is_read_only_from_someone_who_may_import(stack):
    file = {"file": ("chats.jsonl", b"\n" * (LIMIT + 1))}
    page = stack.operator.post("/import/", data={"encoding": "klingon"}, files=file).text
    assert "no text encoding called klingon" in page

    with socket.create_connection(("127.0.0.1", stack.site.port), 60) as stranger:
        head = (
            "POST /import/ HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: multipart/form-data; boundary=b\r\n"
        )
        stranger.sendall(f"{head}Content-Length: {LIMIT + 1}\r\n\r\n".encode())
        assert stranger.recv(12) == b"HTTP/1.1 413"


@contextmanager
def frozen(postgres):
    with psycopg.connect(postgres.url) as connection:
        postmaster = psutil.Process(connection.info.backend_pid).parent()
    postmaster.suspend()
    processes = [postmaster, *postmaster.children()]

    def send(signal_number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal_number)

    try:
        send(signal.SIGSTOP)
        yield
    finally:
        send(signal.SIGCONT)


def test_while_postgresql_is_frozen_the_health_check_and_calls_get_a_503_and_afterwards_they_recover(stack):
    site, api = stack.site, stack.site.api
    with frozen(stack.postgres), ThreadPoolExecutor() as pool:
        checks = [pool.submit(site.client().get, "/healthz") for _ in range(3)]
        answers = [api.post("/api/v1/calls", json=call("frozen")), *(each.result() for each in checks)]
    assert {(each.status_code, each.headers["Retry-After"]) for each in answers} == {(503, "5")}

    wait_until(lambda: api.get("/healthz").status_code == 200)
    assert not record(site, "frozen")["duplicate"]
