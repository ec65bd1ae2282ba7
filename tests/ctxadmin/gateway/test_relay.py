"""A real gateway between an HTTP client and a scripted upstream."""

import gzip
import http.client
import io
import json
import threading
from uuid import uuid4

import anthropic
import httpx2
import pytest

from tests.support.claude import message
from tests.support.gateway import MODEL, UPSTREAM_KEY, Gateway, label_headers
from tests.support.spans import export, span
from tests.support.upstream import Upstream, events
from tests.support.waiting import wait_until

pytestmark = pytest.mark.services

ASK = {"model": MODEL, "max_tokens": 100, "messages": [{"role": "user", "content": "Hello"}]}
STREAM = ASK | {"stream": True}
WHOLE = 6_000_000  # Nano-dollars: 1,000 tokens in and 200 out.
PROMPT_ONLY = 3_015_000  # And the one token that a stream's first event reports.


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Upstream() as upstream, Gateway(tmp_path_factory.mktemp("gateway"), upstream.url) as gateway:
        yield gateway, upstream
        assert UPSTREAM_KEY not in gateway.server.output
        assert "Traceback" not in gateway.server.output


@pytest.fixture
def gateway(running):
    return running[0]


@pytest.fixture(autouse=True)
def upstream(running):
    running[1].requests.clear()
    running[1].scripts.clear()
    return running[1]


@pytest.fixture
def user():
    return uuid4().hex


def charges(gateway, user):
    gateway.wait_until_recorded()
    return gateway.rows(f"SELECT cost_nanos, is_partial FROM costs_charge WHERE user_id = '{user}'")


def errors(gateway, user):
    gateway.wait_until_recorded()
    [chat] = gateway.api.get("/api/v1/conversations", params={"user_id": user}).json()["items"]
    calls = gateway.api.get(f"/api/v1/conversations/{chat['id']}/exchanges").json()["items"]
    return [call["error"] for call in calls]


def open_stream(gateway, user):
    return gateway.bot.stream("POST", "/v1/messages", json=STREAM, headers=label_headers(user=user))


def test_each_side_gets_the_others_bytes_and_headers(gateway, upstream, user):
    sent = f'{{ "model":"{MODEL}",\n"new_field": 1.50, "messages":[{{"role":"user","content":"\\u00e9 é"}}]}}'
    answer = json.dumps(message("你好"), indent=3).encode()
    returned = {"request-id": "req_1", "anthropic-ratelimit-tokens-remaining": "7", "x-new": "1"}
    upstream.will_answer(answer, headers=returned)
    passed = {"anthropic-beta": "a, b", "anthropic-unheard-of": "1", "content-type": "application/json"}

    response = gateway.bot.post(
        "/v1/messages?beta=true", content=sent.encode(), headers=passed | label_headers(user=user)
    )

    [got] = upstream.requests
    assert (got.target, got.body) == ("/v1/messages?beta=true", sent.encode())
    assert passed.items() <= got.headers.items()
    assert response.content == answer
    assert returned.items() <= dict(response.headers).items()
    assert charges(gateway, user) == [(WHOLE, False)]


def test_a_call_that_claude_codes_telemetry_reports_too_is_charged_once(gateway, upstream, user):
    request_id = f"req_{uuid4().hex}"
    upstream.will_answer(json.dumps(message()).encode(), headers={"request-id": request_id})
    gateway.bot.post("/v1/messages", json=ASK, headers=label_headers(user=user)).raise_for_status()
    values = {"enduser.id": user, "model": MODEL, "request_id": request_id, **message()["usage"]}
    traced = export("claude-code", span(values, name="claude_code.llm_request"))

    assert gateway.api.post("/v1/traces", json=traced).json() == {}
    assert charges(gateway, user) == [(WHOLE, False)]


def test_our_keys_and_labels_never_go_upstream(gateway, upstream):
    key = gateway.gateway_key
    private = {"authorization": f"Bearer {key}", "x-copy": f"key={key}", "cookie": "sessionid=private"}
    labels = label_headers(user="private", session="private", app="private", agent="private", tags="private")
    gateway.bot.post("/v1/messages", json=ASK, headers=private | labels).raise_for_status()

    [got] = upstream.requests
    assert got.headers["x-api-key"] == UPSTREAM_KEY
    assert got.headers["host"] == upstream.url.removeprefix("http://")
    assert not [word for word in (key, "private", "ctxadmin") if word in str(got)]


def test_each_event_reaches_the_bot_before_the_next_is_sent(gateway, upstream, user):
    first, *rest = events(message())
    pieces, arrived = [first, b'event: ping\ndata: {"type": "ping"}\n\n', *rest], threading.Semaphore(0)

    def in_step(line):
        line.begin_stream()
        for piece in pieces:
            line.write(piece)
            assert arrived.acquire(timeout=60)
        line.write(b"")

    upstream.scripts.append(in_step)
    got = []
    with open_stream(gateway, user) as response:
        for piece in response.iter_raw():
            got.append(piece)
            arrived.release()
    assert got == pieces
    assert charges(gateway, user) == [(WHOLE, False)]


@pytest.mark.parametrize("status", [400, 401, 429, 500, 529])
def test_an_error_comes_back_unchanged_and_costs_nothing(gateway, upstream, user, status):
    body = b'{"type":"error", "error":{"type":"some_error","message":"No."},"request_id":"req_1"}'
    headers = {"retry-after": "7", "x-should-retry": "false", "request-id": "req_1"}
    upstream.will_answer(body, status, headers)

    response = gateway.call(user=user)

    assert (response.status_code, response.content, len(upstream.requests)) == (status, body, 1)
    assert headers.items() <= dict(response.headers).items()
    assert errors(gateway, user) == [{"status": status, "type": "some_error", "message": "No."}]
    assert charges(gateway, user) == []


def test_an_error_inside_a_stream_comes_back_and_what_was_billed_is_partial(gateway, upstream, user):
    error = b'event: error\ndata: {"type":"error","error":{"type":"overloaded_error","message":"Busy"}}\n\n'
    pieces = [*events(message())[:3], error]
    upstream.scripts.append(lambda line: line.stream(*pieces))

    assert gateway.call(STREAM, user=user).content == b"".join(pieces)
    assert charges(gateway, user) == [(PROMPT_ONLY, True)]
    assert errors(gateway, user)[0]["type"] == "overloaded_error"


def test_a_stream_that_the_upstream_breaks_off_breaks_off_for_the_bot(gateway, upstream, user):
    arrived = threading.Event()

    def break_off(line):
        line.begin_stream()
        line.write(*events(message())[:3])
        arrived.wait(60)
        line.break_off()

    upstream.scripts.append(break_off)
    with open_stream(gateway, user) as response, pytest.raises(httpx2.TransportError):
        [arrived.set() for _ in response.iter_raw()]
    assert charges(gateway, user) == [(PROMPT_ONLY, True)]
    assert errors(gateway, user)[0]["type"] == "connection_error"


@pytest.mark.parametrize("events_before", [0, 3])
def test_a_bot_that_hangs_up_stops_the_model_once_the_prompts_cost_is_known(
    gateway, upstream, user, events_before
):
    pieces, has_left, was_closed = events(message("Half a re"))[:3], threading.Event(), []

    def stall(line):
        line.begin_stream()
        line.write(b": opening\n\n", *pieces[:events_before])
        has_left.wait(60)
        line.write(*pieces[events_before:])
        was_closed.append(line.wait_for_hang_up())

    upstream.scripts.append(stall)
    with open_stream(gateway, user) as response:
        next(each for each in response.iter_raw() if b"Half" in each or not events_before)
    has_left.set()

    assert charges(gateway, user) == [(PROMPT_ONLY, True)]
    assert errors(gateway, user) == [None]
    assert events_before == 0 or wait_until(lambda: was_closed) == [True]


def test_a_call_is_charged_in_full_when_its_bot_gives_up_waiting(gateway, upstream, user):
    has_left = threading.Event()
    upstream.scripts.append(lambda line: has_left.wait(60) and line.answer(message()))
    connection = http.client.HTTPConnection("127.0.0.1", gateway.gateway_port)
    headers = {"x-api-key": gateway.gateway_key, **label_headers(user=user)}
    connection.request("POST", "/v1/messages", json.dumps(ASK), headers)
    wait_until(lambda: upstream.requests)
    connection.close()
    gateway.bot.get("/healthz")
    has_left.set()
    assert charges(gateway, user) == [(WHOLE, False)]


def test_an_upstream_that_hangs_up_gives_a_502_and_a_notice(gateway, upstream, user):
    upstream.scripts.append(lambda line: line.break_off())
    response = gateway.call(user=user)
    assert (response.status_code, response.json()["error"]["type"]) == (502, "api_error")
    assert len(upstream.requests) == 1
    assert errors(gateway, user)[0]["status"] == 502
    wait_until(lambda: "may have been billed without a charge" in gateway.operator.get("/status/").text)


def test_compressed_bodies_pass_and_are_charged(gateway, upstream, user):
    answer, sent = message(), gzip.compress(json.dumps(ASK | {"metadata": {"user_id": user}}).encode())
    upstream.will_answer(gzip.compress(json.dumps(answer).encode()), headers={"content-encoding": "gzip"})
    assert (
        gateway.bot.post("/v1/messages", content=sent, headers={"content-encoding": "gzip"}).json() == answer
    )
    assert (upstream.requests[0].body, upstream.requests[0].headers["content-encoding"]) == (sent, "gzip")
    assert charges(gateway, user) == [(WHOLE, False)]


@pytest.mark.parametrize("body", [b"", b"not JSON", b"[1]", b'{"model": 5, "messages": 1}', b"[" * 5000])
def test_the_upstream_judges_a_request_that_we_cannot_read(gateway, upstream, user, body):
    upstream.will_answer({"error": {"type": "invalid_request_error", "message": "Bad."}}, 400)
    assert gateway.bot.post("/v1/messages", content=body, headers=label_headers(user=user)).status_code == 400
    assert upstream.requests[0].body == body
    assert errors(gateway, user)[0]["message"] == "Bad."


def test_the_upstream_key_is_masked_where_the_upstream_repeats_it(gateway, upstream, user):
    error = {"error": {"type": "authentication_error", "message": f"Bad key {UPSTREAM_KEY}"}}
    upstream.will_answer(error, 401, {"x-echo": UPSTREAM_KEY})
    stream = b"".join(events(message(UPSTREAM_KEY)))
    cut = stream.index(UPSTREAM_KEY.encode()) + 10
    upstream.scripts.append(lambda line: line.stream(stream[:cut], stream[cut:]))

    failed, answered = gateway.call(user=user, session="s"), gateway.call(STREAM, user=user, session="s")

    stars = "*" * len(UPSTREAM_KEY)
    assert (failed.json()["error"]["message"], failed.headers["x-echo"]) == (f"Bad key {stars}", stars)
    assert answered.text == stream.decode().replace(UPSTREAM_KEY, stars)
    assert errors(gateway, user)[0]["message"] == f"Bad key {stars}"


def test_a_redirect_is_followed_neither_by_the_gateway_nor_by_the_sdk(gateway, upstream):
    with Upstream() as elsewhere:
        upstream.will_answer(b"", 307, {"location": f"{elsewhere.url}/v1/messages"})
        with pytest.raises(anthropic.APIStatusError) as caught:
            gateway.sdk(max_retries=0).messages.create(**ASK)
    assert (caught.value.status_code, elsewhere.requests) == (307, [])


def raw(gateway, method, target, **headers):
    """Unlike httpx, http.client sends a path as it is given."""
    connection = http.client.HTTPConnection("127.0.0.1", gateway.gateway_port)
    connection.request(method, target, headers={"x-api-key": gateway.gateway_key, **headers})
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def test_no_other_path_is_forwarded(gateway, upstream):
    others = [
        *("GET /", "GET /v1/messages", "PUT /v1/messages", "POST /v1/complete", "POST /v1/messages/"),
        *("GET /v1/organizations/api_keys", "GET /v1/models/../organizations/me", "GET /v1/files/.."),
        *(
            "GET /v1/files/%2e%2e",
            "GET /v1/models/a%2F..%2Fb",
            "GET //v1/models",
            "GET /api/v1/conversations",
        ),
    ]
    for line in others:
        status, body = raw(gateway, *line.split())
        assert (status, body["error"]["type"]) == (404, "not_found_error"), line
    assert upstream.requests == []


def test_no_request_chooses_the_host(gateway, upstream):
    with Upstream() as elsewhere:
        host = elsewhere.url.removeprefix("http://")
        assert raw(gateway, "GET", "/v1/models", **{"host": host, "x-forwarded-host": host})[0] == 200
        assert raw(gateway, "GET", f"{elsewhere.url}/v1/models")[0] == 200
    assert elsewhere.requests == []
    assert [got.target for got in upstream.requests] == ["/v1/models"] * 2
    assert host not in str(upstream.requests)


def test_only_a_live_gateway_key_is_let_through_and_it_opens_nothing_else(gateway, upstream):
    def status(**headers):
        url = f"{gateway.gateway_url}/v1/messages"
        return httpx2.post(url, json=ASK, headers=headers, trust_env=False).status_code

    assert [status(), status(**{"x-api-key": "sk-ant-own"}), status(**{"x-api-key": gateway.key})] == [
        401,
        401,
        403,
    ]
    assert upstream.requests == []
    fresh = gateway.run("create_key", "fresh", "--scope", "gateway").stdout.splitlines()[-1]
    assert status(authorization=f"Bearer {fresh}") == 200
    assert status(**{"authorization": f"bearer {fresh}", "x-api-key": "left over"}) == 200
    as_api_key = gateway.client(Authorization=f"Bearer {fresh}")
    assert as_api_key.post("/api/v1/calls", json={"user_id": "u", "response": message()}).status_code == 403

    [(pk,)] = gateway.rows("SELECT id FROM ctxadmin_apikey WHERE name = 'fresh'")
    gateway.operator.post(f"/keys/{pk}/revoke/")
    wait_until(lambda: status(authorization=f"Bearer {fresh}") == 401)


def test_labels_reach_the_conversation_and_the_ledger(gateway, upstream):
    labels = {
        "user": "%E5%BC%A0%E4%B8%89",
        "session": "s 1",
        "app": "caf%C3%A9",
        "tags": "tenant:a%2Cb, beta",
    }
    gateway.call(**labels)
    gateway.call("Give this a title.", **labels, agent="titler")
    gateway.wait_until_recorded()
    [chat] = gateway.api.get("/api/v1/conversations", params={"user_id": "张三"}).json()["items"]
    assert (chat["session_id"], chat["app"]) == ("s 1", "café")
    rows = gateway.rows("SELECT agent, tags FROM costs_charge WHERE user_id = '张三' ORDER BY 1")
    tags = {"tenant": "a,b", "beta": "true"}
    assert [(agent, json.loads(kept)) for agent, kept in rows] == [("main", tags), ("titler", tags)]


def test_a_request_past_a_limit_is_refused_before_it_is_billed(gateway, upstream):
    assert "has 256 characters; the limit is 255" in gateway.call(user="u" * 256).json()["error"]["message"]
    status, body = raw(gateway, "POST", "/v1/messages", **{"content-length": "40000001"})
    assert (status, body["error"]["type"]) == (413, "request_too_large")
    swollen = gzip.compress(bytes(40_000_001), 1)
    assert (
        gateway.bot.post("/v1/messages", content=swollen, headers={"content-encoding": "gzip"}).status_code
        == 413
    )
    assert upstream.requests == []


def test_a_refusal_reaches_a_bot_that_is_still_sending(gateway):
    assert gateway.bot.post("/v1/messages", content=bytes(40_000_001)).status_code == 413
    assert (
        gateway.bot.post("/v1/messages", content=bytes(9_000_000), headers={"x-api-key": "x"}).status_code
        == 401
    )


def test_token_counts_models_and_files_pass_and_are_not_charged(gateway, upstream, user):
    sdk, content = gateway.sdk(default_headers=label_headers(user=user)), bytes(range(256)) * 20_000
    for answer in (
        {"input_tokens": 9},
        {"data": [{"id": MODEL}]},
        {"id": MODEL},
        {"id": "file_1"},
        content,
        {},
    ):
        upstream.will_answer(answer)

    assert sdk.messages.count_tokens(model=MODEL, messages=ASK["messages"]).input_tokens == 9
    assert [model.id for model in sdk.models.list(limit=5).data] == [sdk.models.retrieve(MODEL).id]
    assert sdk.beta.files.upload(file=("a.bin", io.BytesIO(content))).id == "file_1"
    assert sdk.beta.files.download("file_1").read() == content
    sdk.beta.files.delete("file_1")

    upload = upstream.requests[3]
    assert content in upload.body
    assert upload.headers["content-length"] == str(len(upload.body))
    assert [f"{got.method} {got.target.removesuffix('?beta=true')}" for got in upstream.requests] == [
        *("POST /v1/messages/count_tokens", "GET /v1/models?limit=5", f"GET /v1/models/{MODEL}"),
        *("POST /v1/files", "GET /v1/files/file_1/content", "DELETE /v1/files/file_1"),
    ]
    assert charges(gateway, user) == []


def test_a_batch_is_charged_once_to_its_users_when_its_results_are_read(gateway, upstream, user):
    sdk, users = gateway.sdk(), [f"{user}-{n}" for n in range(2)]
    batch = {"id": "msgbatch_1", "type": "message_batch", "results_url": None}
    ended = batch | {"results_url": f"{upstream.url}/v1/messages/batches/msgbatch_1/results"}
    lines = [{"custom_id": each, "result": {"type": "succeeded", "message": message()}} for each in users]
    upstream.will_answer(batch)
    sdk.messages.batches.create(
        requests=[{"custom_id": each, "params": ASK | {"metadata": {"user_id": each}}} for each in users]
    )
    assert charges(gateway, users[0]) == []

    for _ in range(2):
        upstream.will_answer(ended)
        upstream.will_answer("\n".join(map(json.dumps, lines)).encode())
        assert [each.custom_id for each in sdk.messages.batches.results("msgbatch_1")] == users
        assert [charges(gateway, each) for each in users] == [[(WHOLE / 2, False)]] * 2

    assert {got.headers["x-api-key"] for got in upstream.requests} == {UPSTREAM_KEY}
    upstream.will_answer({"data": [batch, ended]})
    listed = [each.results_url for each in sdk.messages.batches.list().data]
    assert listed == [None, f"{gateway.gateway_url}/v1/messages/batches/msgbatch_1/results"]


def test_health_needs_no_key_and_the_status_page_shows_the_spool(gateway):
    health = httpx2.get(f"{gateway.gateway_url}/healthz", trust_env=False).json()
    assert (health["status"], health["database"], health["spool"]) == ("ok", "ok", "ok")
    wait_until(lambda: "of 1,000 MB" in gateway.operator.get("/status/").text)
