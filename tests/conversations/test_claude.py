import select
import socket
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

import pytest
from django.db import connections

from conversations import claude as gateway
from conversations.models import Conversation
from costs.models import Charge, Purpose
from ctxkit import jobs
from ctxkit.errors import Refused
from tests.support.claude import Answer, message
from tests.support.ports import free_port

HAIKU = "claude-haiku-4-5-20251001"


@pytest.fixture
def conversation(db):
    return Conversation.objects.create(user_id="customer-17", app="shop")


def ask(conversation):
    messages = [{"role": "user", "content": "Hello"}]
    return gateway.ask(conversation, Purpose.SUMMARY, model=HAIKU, max_tokens=100, messages=messages)


def test_a_call_is_charged_to_the_conversations_user_under_its_purpose(conversation, claude):
    claude.reply("Hi", input_tokens=1000, output_tokens=200)

    reply = ask(conversation)

    charge = Charge.objects.get()
    assert (reply.text, reply.charge) == ("Hi", charge)
    assert (charge.user_id, charge.app, charge.purpose) == ("customer-17", "shop", "summary")
    assert (charge.conversation_id, charge.cost_nanos) == (conversation.pk, 2_000_000)


def test_the_text_leaves_out_thinking_and_can_be_stored(conversation, claude):
    thinking = {"type": "thinking", "thinking": "Hmm", "signature": "s"}
    claude.reply("", content=[thinking, {"type": "text", "text": "Hi\x00"}])
    assert ask(conversation).whole_text() == "Hi\ufffd"


@pytest.mark.parametrize(
    ("text", "stop_reason", "reason"),
    [
        ("The cust", "max_tokens", "cut off"),
        ("I can't", "refusal", "refused"),
        ("{", "schema_enforcement_failed", "schema_enforcement_failed"),
        (" \n", "end_turn", "empty"),
    ],
)
def test_an_unusable_answer_is_refused_but_still_charged(conversation, claude, text, stop_reason, reason):
    claude.reply(text, stop_reason=stop_reason)
    with pytest.raises(Refused, match=reason):
        ask(conversation).whole_text()
    assert Charge.objects.count() == 1


def test_without_a_key_the_refusal_says_how_to_set_one(conversation):
    with pytest.raises(Refused, match="Set ANTHROPIC_API_KEY"):
        ask(conversation)


def test_sample_data_causes_no_call(conversation, claude):
    conversation.is_sample = True
    with pytest.raises(Refused, match="Sample data"):
        ask(conversation)
    assert claude.requests == []


def test_calls_stop_at_the_daily_cap(conversation, claude, settings):
    settings.OWN_DAILY_CAP_USD = "0.003"
    ask(conversation)
    ask(conversation)
    with pytest.raises(Refused, match="CTXADMIN_OWN_DAILY_CAP_USD"):
        ask(conversation)
    assert len(claude.requests) == 2


@pytest.mark.parametrize("status", [429, 500, 529])
def test_a_passing_fault_is_retried_when_claude_says(conversation, claude, status):
    claude.fail(status, reason="Busy.", headers={"Retry-After": "90", "X-Should-Retry": "false"})
    with pytest.raises(jobs.Retry, match=f"{status}: Busy") as raised:
        ask(conversation)
    assert raised.value.seconds == 90


def test_a_server_that_is_down_is_retried(conversation, claude, settings):
    settings.ANTHROPIC_BASE_URL = f"http://127.0.0.1:{free_port()}"
    gateway.client().max_retries = 0
    with pytest.raises(jobs.Retry, match="could not be reached"):
        ask(conversation)


def test_a_lasting_fault_gives_its_reason_and_no_charge(conversation, claude):
    claude.fail(401, "authentication_error", "invalid x-api-key")
    with pytest.raises(Refused, match="401: invalid x-api-key"):
        ask(conversation)
    assert not Charge.objects.exists()


@pytest.mark.parametrize("body", ["<html>A proxy's page</html>", {"status": "ok"}])
def test_an_answer_from_something_else_points_at_the_base_url(conversation, claude, body):
    claude.answers.append(Answer(body))
    with pytest.raises(Refused, match="ANTHROPIC_BASE_URL"):
        ask(conversation)


def hang(connection):
    connection.recv(1, socket.MSG_WAITALL)


def trickle(connection):
    connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000000\r\n\r\n")
    while not select.select([connection], [], [], 0.01)[0]:
        connection.sendall(b" ")


@pytest.mark.parametrize("behave", [hang, trickle])
def test_one_deadline_ends_a_call_and_all_its_retries(conversation, claude, settings, behave):
    attempts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            attempts.append(self.connection)
            with suppress(ConnectionError):
                behave(self.connection)

    claude.RequestHandlerClass = Handler
    settings.MODEL_TIMEOUT_SECONDS = 0.2
    gateway.client().max_retries = 1

    with pytest.raises(jobs.Retry, match=r"did not answer within 0\.2 seconds"):
        ask(conversation)
    assert len(attempts) <= 1


@pytest.mark.django_db(transaction=True)
def test_no_database_connection_is_held_while_claude_writes(conversation, claude):
    callers, held = connections["default"], []
    claude.answers.append(lambda request: held.append(callers.connection) or Answer(message()))

    ask(conversation)

    assert (held, Charge.objects.count()) == ([None], 1)


def test_a_retry_that_would_come_after_the_deadline_is_left_to_the_caller(conversation, claude, settings):
    settings.MODEL_TIMEOUT_SECONDS = 30
    claude.fail(429, reason="Busy.", headers={"Retry-After": "45"})
    with pytest.raises(jobs.Retry, match="429: Busy") as raised:
        ask(conversation)
    assert (raised.value.seconds, len(claude.requests)) == (45, 1)
