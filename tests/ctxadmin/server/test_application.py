"""The ASGI application, around small WSGI applications and with no socket."""

import asyncio
import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field

import pytest

from ctxadmin import incoming
from ctxadmin.server import bodies
from ctxadmin.server.application import Application
from ctxadmin.server.pools import Pool
from ctxadmin.server.protocol import CHUNK_BYTES, Response, environ_of
from ctxkit import waiting
from ctxkit.errors import Refused

CALLS, CHAT = "/api/v1/calls", "/api/v1/conversations/1/chat"
PAUSE = object()


@dataclass
class Reply:
    status: int = 0
    headers: dict = field(default_factory=dict)
    chunks: list = field(default_factory=list)

    @property
    def body(self):
        return b"".join(self.chunks)

    @property
    def detail(self):
        return json.loads(self.body)["detail"]


def scope_of(path, headers=(), method="POST"):
    return {
        "type": "http",
        "http_version": "1.1",
        "scheme": "http",
        "method": method,
        "path": path,
        "raw_path": path.encode(),
        "query_string": b"",
        "headers": [(name.encode(), str(value).encode()) for name, value in headers],
    }


async def post(application, path, *chunks, headers=(), pause=0, stops_reading=False):
    """The sender hangs at a PAUSE, and disconnects at a None."""
    reply, unsent = Reply(), list(chunks or [b""])

    async def receive():
        chunk = unsent.pop(0)
        await asyncio.sleep(3600 if chunk is PAUSE else pause)
        kind = "http.disconnect" if chunk is None else "http.request"
        return {"type": kind, "body": chunk, "more_body": bool(unsent)}

    async def send(message):
        if message["type"] == "http.response.start":
            reply.status, reply.headers = message["status"], dict(message["headers"])
        else:
            reply.chunks.append(message["body"])
            await asyncio.sleep(3600 if stops_reading else 0)

    await application(scope_of(path, headers), receive, send)
    return reply


def echo(environ, start_response):
    body = environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))
    start_response("200 OK", [])
    return [body]


def never_called(environ, start_response):
    raise AssertionError("The request reached the application.")


def run(scenario):
    return asyncio.run(asyncio.wait_for(scenario, 60))


def test_headers_and_the_path_are_translated_and_a_header_cannot_pose_as_the_proxys():
    headers = [("cookie", "a=1"), ("cookie", "b=2"), ("x-forwarded-for", "1"), ("x-forwarded-for", "2")]
    environ = environ_of(scope_of("/users/%E4%B8%AD%2F", [*headers, ("x_forwarded_for", "3")]))
    assert (environ["HTTP_COOKIE"], environ["HTTP_X_FORWARDED_FOR"]) == ("a=1; b=2", "1,2")
    assert environ["PATH_INFO"].encode("latin-1").decode() == "/users/中/"


@pytest.mark.parametrize("size", [0, 10, bodies.IN_MEMORY_BYTES])
def test_a_body_of_no_stated_length_arrives_whole(size):
    parts = [b"a" * size, b"", b"b" * size]
    assert run(post(Application(echo), CALLS, *parts)).body == b"".join(parts)


@pytest.mark.parametrize("parts", [[b"12345", None], [b"12345"]], ids=["disconnected", "short"])
def test_half_a_body_never_reaches_a_view(parts):
    assert run(post(Application(never_called), CALLS, *parts, headers=[("content-length", 10)])).status == 400


@pytest.mark.parametrize("parts", [[b"{", PAUSE], [b" "] * 100_000], ids=["stops", "trickles"])
def test_a_sender_that_stops_or_trickles_is_cut_off(settings, parts):
    settings.CLIENT_TIMEOUT_SECONDS = 0.05
    reply = run(post(Application(never_called), CALLS, *parts, pause=0.005))
    assert (reply.status, "4,000 bytes a second" in reply.detail) == (408, True)


def test_a_body_past_the_limit_is_refused_without_waiting_for_the_rest(monkeypatch):
    monkeypatch.setattr(incoming, "LIMIT", 10)
    stated = run(post(Application(never_called), CALLS, PAUSE, headers=[("content-length", 11)]))
    unstated = run(post(Application(never_called), CALLS, b"a" * 11, PAUSE))
    assert [(each.status, "is 11 bytes" in each.detail) for each in (stated, unstated)] == [(413, True)] * 2


def test_large_bodies_share_a_bounded_disk_and_small_ones_need_none(monkeypatch):
    large, application = b"a" * (bodies.IN_MEMORY_BYTES + 1), Application(echo)
    monkeypatch.setattr(bodies, "MAX_ON_DISK_BYTES", len(large))

    async def scenario():
        hanging = asyncio.create_task(post(application, CALLS, large, PAUSE))
        await post(application, CALLS)
        meanwhile = [(await post(application, CALLS, body)).status for body in (large, b"small")]
        hanging.cancel()
        with suppress(asyncio.CancelledError):
            await hanging
        return [*meanwhile, (await post(application, CALLS, large)).status]

    assert run(scenario()) == [503, 200, 200]


def test_a_streamed_response_goes_out_in_chunks_and_a_reader_that_stops_frees_its_thread(settings):
    closed = []

    def stream(environ, start_response):
        start_response("200 OK", [("Content-Type", "text/csv")])
        try:
            yield from [b"a" * (CHUNK_BYTES // 2)] * 5
        finally:
            closed.append(True)

    reply = run(post(Application(stream), "/export"))
    assert [len(chunk) / CHUNK_BYTES for chunk in reply.chunks] == [1, 1, 0.5]
    assert reply.headers == {b"content-type": b"text/csv"}

    settings.CLIENT_TIMEOUT_SECONDS = 0.01
    assert len(run(post(Application(stream), "/export", stops_reading=True)).chunks) == 1
    assert closed == [True, True]


def test_hanging_pages_and_chats_keep_no_call_waiting_and_chats_past_the_limit_are_refused(settings):
    settings.WEB_THREADS = settings.PAGE_THREADS = 1
    settings.MAX_MODEL_REQUESTS = 20
    finish, all_waiting = threading.Event(), threading.Barrier(21, timeout=60)

    def wsgi(environ, start_response):
        if environ["PATH_INFO"] == CHAT:
            with waiting.idle():
                all_waiting.wait()
                finish.wait(60)
        elif environ["PATH_INFO"] == "/page":
            finish.wait(60)
        return echo(environ, start_response)

    async def scenario():
        application = Application(wsgi)
        hanging = asyncio.gather(*(post(application, path) for path in ["/page", *[CHAT] * 20]))
        await asyncio.to_thread(all_waiting.wait)
        meanwhile = [await post(application, path) for path in (CALLS, "/healthz", CHAT)]
        assert not hanging.done()
        finish.set()
        return meanwhile, await hanging

    (call, health, refused), served = run(scenario())
    assert {each.status for each in [call, health, *served]} == {200}
    assert (refused.status, refused.headers[b"retry-after"]) == (429, b"5")
    assert "the limit is 20" in refused.detail


def test_a_request_that_finds_no_thread_in_time_is_refused_and_one_that_has_begun_is_not():
    pool, begun, finish = Pool("test", 1, queue_seconds=0.2), threading.Event(), threading.Event()
    response = Response(200)

    async def scenario():
        first = asyncio.create_task(pool.run(lambda: begun.set() or (finish.wait(60) and response)))
        await asyncio.to_thread(begun.wait, 60)
        with pytest.raises(Refused, match="busy"):
            await pool.run(Response)
        finish.set()
        return await first

    assert run(scenario()) is response
