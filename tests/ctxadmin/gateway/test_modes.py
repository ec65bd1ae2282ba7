"""The modes and the demo's stand-in, through a real gateway and the real SDK."""

import html
import json
import re
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from uuid import UUID

import anthropic
import httpx2
import pytest
from django.urls import reverse

from conversations.context import count_text, default_factor
from tests.support.billing_claude import BillingClaude
from tests.support.gateway import MODEL, Gateway, label_headers
from tests.support.waiting import wait_until

pytestmark = pytest.mark.services

RULE = "Be brief, and never promise a date of delivery. "
PROMPT = RULE * round(1700 / default_factor(MODEL) / count_text(RULE.strip()))
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "bound"}
THINKS = {"model": "claude-opus-5-5", "max_tokens": 16_000}
MODES = {
    "cached": {"gateway_mode": "cache"},
    "mended": {"gateway_mode": "policy"},
    "tried": {"gateway_mode": "cache", "gateway_share": 50},
    "rolled-back": {"gateway_mode": "policy"},
}


class DemoGateway(Gateway):
    def serve(self, *arguments, **options):
        return super().serve("--demo", *arguments, **options)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modes")
    with (
        BillingClaude() as claude,
        DemoGateway(folder, claude.url, CTXADMIN_GATEWAY_POLICY_SECONDS="30") as site,
    ):
        site.claude = claude
        for app, settings in MODES.items():
            site.api.put(f"/api/v1/apps/{app}", json=settings).raise_for_status()
        wait_until_marking(site, "rolled-back", True)
        yield site


@pytest.fixture(autouse=True)
def claude(site):
    site.claude.reset()
    return site.claude


def wait_until_marking(site, app, is_marking):
    def has_changed():
        site.call(app=app, user="probe")
        return ("cache_control" in json.dumps(site.claude.requests[-1])) == is_marking

    wait_until(has_changed, 30, "the mode to hold")


def chat(site, questions, *, window=1000, history=None, options=(), **labels):
    """Ask each question as soon as the last is answered. Every other reply is streamed."""
    history, sdk = [] if history is None else history, site.sdk(default_headers=label_headers(**labels))
    for number, question in enumerate(questions):
        history.append({"role": "user", "content": question})
        request = {"model": MODEL, "max_tokens": 300, "system": PROMPT, "messages": history[-window:]}
        if number % 2:
            with sdk.messages.stream(**request | dict(options)) as stream:
                reply = stream.get_final_message()
        else:
            reply = sdk.messages.create(**request | dict(options))
        history.append({"role": "assistant", "content": [block.to_dict() for block in reply.content]})


def lamps(count):
    return [f"Does the lamp come in shade {number}, and what would it cost?" for number in range(count)]


def outcomes(site, user):
    site.wait_until_recorded()
    rows = site.rows(
        "SELECT gateway_outcome FROM conversations_exchange JOIN conversations c ON c.id = conversation_id "
        f"WHERE user_id = '{user}' ORDER BY conversations_exchange.id"
    )
    return [outcome for (outcome,) in rows]


def test_the_cache_mode_makes_a_chat_of_25_turns_60_percent_cheaper(site, claude):
    for app in ("observed", "cached"):
        chat(site, lamps(25), app=app, user=app, session="s")
    assert outcomes(site, "cached") == ["marked"] * 25
    assert outcomes(site, "observed") == [None] * 25

    def spent(user):
        return Decimal(site.api.get("/api/v1/spend", params={"user_id": user}).json()["total_usd"])

    assert spent("cached") < spent("observed") * Decimal("0.4")


def test_a_request_with_its_own_marker_goes_out_as_it_came(site, claude):
    chat(
        site,
        ["Hello"],
        options={"cache_control": {"type": "ephemeral"}},
        app="cached",
        user="own",
        session="s",
    )
    assert claude.requests[0]["system"] == PROMPT
    assert outcomes(site, "own") == ["unmarked"]


def test_the_policy_mode_mends_a_five_message_window_while_its_calls_are_still_in_the_spool(site, claude):
    tools = [{"name": "find", "description": "Finds an order.", "input_schema": {"type": "object"}}]
    options = {"tools": tools, "stop_sequences": ["END"], "extra_body": {"metadata": {"user_id": "x"}}}
    questions = ["My order number is 48213.", *lamps(10), "What is my order number?"]
    chat(site, questions, window=5, options=options, app="mended", user="five", session="s")

    last = claude.requests[-1]
    assert (len(last["messages"]), last["messages"][0]["content"]) == (23, questions[0])
    assert (last["system"][0]["text"], last["tools"], last["stop_sequences"]) == (PROMPT, tools, ["END"])
    assert (last["max_tokens"], last["stream"], last["metadata"]) == (300, True, {"user_id": "x"})
    assert outcomes(site, "five") == ["built"] * 12
    [conversation] = site.api.get("/api/v1/conversations", params={"user_id": "five"}).json()["items"]
    calls = site.api.get(f"/api/v1/conversations/{conversation['id']}/exchanges").json()["items"]
    assert (conversation["message_count"], [call["dropped"] for call in calls]) == (24, [[]] * 12)


def test_a_side_call_and_a_call_with_no_session_get_only_markers(site, claude):
    chat(site, lamps(4), window=1, app="mended", user="sides", session="s")
    chat(site, ["Is this safe?"], app="mended", user="sides", session="s", agent="guardrail")
    chat(site, ["Hello"], app="mended", user="sides")
    assert [len(request["messages"]) for request in claude.requests] == [1, 3, 5, 7, 1, 1]
    assert all("cache_control" in request["system"][0] for request in claude.requests)
    assert outcomes(site, "sides")[3:] == ["built", "side", "no_session"]


def test_a_rejected_request_is_followed_by_the_bots_own_and_counted(site, claude):
    claude.objection = lambda request: len(request["messages"]) > 5 and "That is too much."
    chat(site, lamps(4), window=5, app="mended", user="rejected", session="s")
    assert [len(request["messages"]) for request in claude.requests] == [1, 3, 5, 7, 5]
    assert outcomes(site, "rejected") == ["built", "built", "built", "rejected"]


def test_a_message_that_is_over_the_budget_goes_in_the_bots_own_window_with_the_record(site, claude):
    questions = ["My order number is 48213.", *lamps(3), "My log: " + "error " * 14_000]
    chat(site, questions, window=3, app="mended", user="huge", session="s")

    prompt, record = claude.requests[-1]["system"]
    assert (prompt["text"], len(claude.requests[-1]["messages"])) == (PROMPT, 3)
    assert "48213" in record["text"]
    assert outcomes(site, "huge")[-1] == "over_budget"
    [found] = site.api.get("/api/v1/conversations", params={"user_id": "huge"}).json()["items"]
    assert found["message_count"] == 10


def block_at(site, user, **budget):
    """Returns once the gateway knows of the budget, which it shows by refusing a model with no price."""
    site.api.put(f"/api/v1/users/{user}/budget", json={"block": True, **budget}).raise_for_status()
    probe = {"model": "probe", "max_tokens": 1, "messages": []}
    site.claude.objection = lambda request: "No such model."
    wait_until(lambda: site.call(probe, user=user).status_code == 402, 30, "the budget")
    site.claude.reset()


def test_a_call_that_falls_back_to_a_cheaper_model_is_still_mended_and_says_so(site, claude):
    block_at(site, "thrifty", daily_usd="0.000001", fallback_model="claude-haiku-4-5")
    chat(site, lamps(3), window=1, app="mended", user="thrifty", session="s")
    sent = [(request["model"], len(request["messages"])) for request in claude.requests]
    assert sent == [(MODEL, 1), ("claude-haiku-4-5", 3), ("claude-haiku-4-5", 5)]
    site.wait_until_recorded()
    [call] = site.rows("SELECT conversation_id, MAX(id) FROM conversations_exchange")
    page = site.operator.get(reverse("conversations:call", args=[UUID(call[0]), call[1]]))
    assert f"The bot asked for {MODEL}" in page.text


def test_parallel_calls_that_a_policy_makes_far_longer_pass_a_limit_by_one_at_most(site, claude):
    said = [{"role": role, "content": f"{n} {RULE * 30}"} for n in range(8) for role in ("user", "assistant")]
    for session in "abcdef":
        posted = {"user_id": "long", "session_id": session, "app": "mended", "messages": said}
        site.api.post("/api/v1/conversations", json=posted).raise_for_status()
    block_at(site, "long", daily_usd="0.01")
    site.call(app="mended", user="long", session="short")
    claude.objection = lambda request: time.sleep(0.5)

    def call(session):
        return site.call(app="mended", user="long", session=session, agent="main").status_code

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(call, "abcdef")) == [200] + [402] * 5


def test_a_request_that_is_invalid_as_the_bot_sent_it_gets_its_error_and_is_no_fallback(site, claude):
    claude.objection = lambda request: "Your credit balance is too low."
    assert (
        site.call(app="cached", user="invalid").json()["error"]["message"]
        == "Your credit balance is too low."
    )
    assert outcomes(site, "invalid") == ["invalid"]


def test_a_fallback_is_not_refused_for_thinking_from_the_policys_requests(site, claude):
    claude.content = lambda request: [THOUGHT, {"type": "text", "text": f"Reply {len(claude.requests)}."}]
    labels, history = {"app": "mended", "user": "bound", "session": "s"}, []
    chat(site, ["Hello"], history=history, options=THINKS, **labels)

    claude.objection = lambda request: (
        ("cache_control" in str(request) or "thinking" not in request) and "No."
    )
    chat(site, ["Go on"], history=history, options=THINKS, **labels)
    assert claude.requests[-1]["messages"] == history[:-1]
    assert outcomes(site, "bound") == ["built", "rejected"]


def test_a_request_that_cannot_be_built_goes_out_as_it_came_and_is_counted(site, claude):
    def rename(old, new):
        with closing(sqlite3.connect(site.data_dir / "ctxadmin.sqlite3", timeout=30)) as database:
            database.execute(f"ALTER TABLE {old} RENAME TO {new}")

    rename("conversations_tokenfactor", "missing")
    try:
        chat(site, ["Hello"], app="mended", user="broken", session="s")
    finally:
        rename("missing", "conversations_tokenfactor")
    assert claude.requests[0]["system"] == PROMPT
    assert outcomes(site, "broken") == ["failed"]


def test_a_trial_gives_each_session_one_mode_and_puts_it_in_that_group(site, claude):
    for session in range(16):
        chat(site, lamps(2), app="tried", user="tried", session=f"s{session}")
    is_marked = [isinstance(request["system"], list) for request in claude.requests]
    assert is_marked[::2] == is_marked[1::2]
    assert len(set(is_marked)) == 2
    site.wait_until_recorded()
    members = site.rows(
        "SELECT session_id, is_treated FROM conversations_trialmember JOIN conversations c "
        "ON c.id = conversation_id WHERE user_id = 'tried'"
    )
    assert dict(members) == {f"s{session}": is_marked[2 * session] for session in range(16)}


def test_after_a_rollback_thinking_from_the_policys_requests_does_not_break_the_session(site, claude):
    claude.content = lambda request: [THOUGHT, {"type": "text", "text": f"Reply {len(claude.requests)}."}]
    labels, options, history = {"app": "rolled-back", "user": "thinks"}, THINKS, []
    chat(site, ["Hello"], history=history, options=options, session="mended", **labels)
    site.api.put("/api/v1/apps/rolled-back", json={"gateway_mode": "observe"})
    wait_until_marking(site, "rolled-back", False)

    chat(site, ["Go on"], history=history[:], options=options, session="mended", **labels)
    assert claude.requests[-1]["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    chat(site, ["Go on"], history=history[:], options=options, session="never-mended", **labels)
    assert "thinking" not in claude.requests[-1]


def test_the_key_sample_is_answered_by_the_stand_in_and_recorded_as_sample(site, claude):
    headers = label_headers(user="five", session="s", app="mended")
    sdk = anthropic.Anthropic(base_url=site.gateway_url, api_key="sample", default_headers=headers)
    request = {
        "model": MODEL,
        "max_tokens": 50,
        "messages": [{"role": "user", "content": "My order is 48213."}],
    }
    with sdk.messages.stream(**request) as stream:
        texts = [stream.get_final_text(), sdk.messages.create(**request).content[0].text]

    assert all(text.startswith("[Sample answer") and "48213" in text for text in texts)
    assert claude.requests == []
    site.wait_until_recorded()
    own = "key LIKE 'msg_sample_%' AND user_id LIKE '%five'"  # Another test uses the key too.
    charges = site.rows(f"SELECT user_id, app, is_sample FROM costs_charge WHERE {own}")
    assert charges == [("sample-five", "sample-bot", 1)] * 2


@pytest.mark.parametrize("headers", [{}, {"x-api-key": "sample", "x-forwarded-for": "192.0.2.1"}])
def test_the_stand_in_answers_no_call_without_that_key_or_from_a_proxy(site, headers):
    answer = httpx2.post(f"{site.gateway_url}/v1/messages", json={}, headers=headers, trust_env=False)
    assert answer.status_code == 401


def test_a_real_key_never_reaches_the_stand_in(site, claude):
    answer = site.call(user="sample-newcomer", app="sample-bot")
    assert (answer.json()["content"][0]["text"], len(claude.requests)) == ("This is reply 1.", 1)


def snippets_in(page):
    return {
        name: html.unescape(text) for name, text in re.findall(r'<pre id="(\w+)".*?>(.*?)</pre>', page, re.S)
    }


def test_the_command_that_serve_prints_and_the_connect_page_shows_gets_a_sample_answer(site):
    command = snippets_in(site.operator.get("/connect/").text)["gateway_sample"]
    assert " ".join(command.split()) in " ".join(site.server.output.split())
    answer = subprocess.run(["sh", "-c", command], capture_output=True, check=True).stdout
    assert json.loads(answer)["content"][0]["text"].startswith("[Sample answer")


@pytest.mark.parametrize(("name", "program"), [("gateway_python", sys.executable), ("gateway_curl", "sh")])
def test_the_connect_pages_snippets_work_as_they_stand_and_turn_it_green(site, name, program):
    page = site.operator.post("/connect/", data={"gateway-name": name}).text
    snippets, status = snippets_in(page), re.search(r"/connect/status/\d+/", page)[0]
    script = snippets["gateway_environment"] + '\nexec "$0"'
    subprocess.run(
        ["sh", "-c", script, program], input=snippets[name].encode(), capture_output=True, check=True
    )
    wait_until(lambda: "for customer-17" in site.operator.get(status).text, 30, "the page to turn green")
