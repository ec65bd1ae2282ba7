import json
import logging

import anthropic
import pytest

from ctxadmin_client import Ctxadmin, CtxadminError, conversation
from ctxadmin_client.redaction import Redactor, without_content
from tests.client.conftest import ASK, sdk
from tests.conversations.formats import bodies
from tests.conversations.formats.calls import read

PHONE = "5550142"
PAIRS = [
    (bodies.chat_request(), bodies.chat_response()),
    (bodies.responses_request(), bodies.responses_response()),
    (bodies.gemini_request(), bodies.gemini_response()),
    (bodies.converse_request(), bodies.converse_response()),
]


def hide(text):
    return text.replace(PHONE, "[phone]").replace("48213", "[order]").replace("é", "[e]")


def broken(text):
    raise RuntimeError(f"Cannot read {text}")


def sent(collector, model, redact, **request):
    with Ctxadmin(collector.url, "ctx_key", redact=redact, timeout=30) as client, conversation("u", "s"):
        sdk(model, client).messages.create(**ASK | request)
    [call] = collector.calls
    return call, client


def test_every_part_of_a_call_is_redacted_and_claude_gets_it_whole(collector, model):
    arguments = {"id": PHONE, "type": [int(PHONE)], PHONE: True, "count": 2}
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "aGVsbG8="}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": f"Call {PHONE}"}, picture]},
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "t", "name": "dial", "input": arguments}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": PHONE}]},
    ]
    model.reply(f"I rang {PHONE}.")

    call, _ = sent(collector, model, hide, system=f"Their number is {PHONE}", messages=messages)

    assert [text for text in (PHONE, "aGVsbG8=") if text in "".join(collector.received)] == []
    assert call["response"]["content"] == [{"type": "text", "text": "I rang [phone]."}]
    [used] = call["request"]["messages"][1]["content"]
    assert (used["name"], used["input"]) == (
        "dial",
        {"id": "[phone]", "type": ["[phone]"], "[phone]": True, "count": 2},
    )
    assert model.requests[0]["messages"] == messages


@pytest.mark.parametrize("redact", [broken, lambda text: None], ids=["raises", "returns nothing"])
def test_when_redacting_fails_only_the_spend_is_sent(collector, model, caplog, redact):
    model.reply(PHONE, stop_details={"explanation": PHONE})
    with caplog.at_level(logging.DEBUG, "ctxadmin_client"):
        call, client = sent(collector, model, redact, system=PHONE)

    assert PHONE not in "".join(collector.received) + caplog.text
    assert (call["user_id"], call["response"]["usage"]["output_tokens"]) == ("u", 200)
    assert client.shortened == {"redacting it failed": 1}


@pytest.mark.parametrize("redact", [hide, broken])
def test_an_error_that_quotes_the_request_is_redacted_in_the_second_try_too(collector, model, redact):
    collector.statuses.extend([413] if redact is hide else [])
    model.fail(400, "invalid_request_error", f"{PHONE} is too long")
    with pytest.raises(anthropic.BadRequestError):
        sent(collector, model, redact)

    assert PHONE not in "".join(collector.received)
    assert collector.calls[0]["error"] == {"status": 400, "type": "invalid_request_error", "message": ""}


@pytest.mark.parametrize(("request_", "response"), PAIRS, ids=["chat", "responses", "gemini", "converse"])
def test_other_providers_calls_are_redacted_and_billed_as_before(request_, response):
    body = json.dumps({"request": request_, "response": response}).encode()
    assert b"48213" in body
    whole = read(response, request_)
    for redacted in (Redactor(hide).call(body), without_content(body)):
        assert b"48213" not in redacted
        call = read(**json.loads(redacted))
        assert (call.billed_model, call.billed_usage) == (whole.billed_model, whole.billed_usage)
        assert call.response.id == whole.response.id


def test_escapes_in_a_tools_arguments_hide_nothing():
    redacted = Redactor(hide).content({"arguments": json.dumps({"name": "René"})})
    assert json.loads(redacted["arguments"]) == {"name": "Ren[e]"}


def test_a_context_is_asked_for_with_redacted_text_or_not_at_all(collector):
    collector.answer = {"id": "1", "request": {}}
    with Ctxadmin(collector.url, "ctx_key", redact=broken) as client, pytest.raises(CtxadminError):
        client.context("u", "s", PHONE)
    assert collector.received == []

    with Ctxadmin(collector.url, "ctx_key", redact=hide, timeout=30) as client:
        client.context("u", "s", PHONE, system=PHONE)
    assert (collector.calls[0]["system_prompt"], collector.calls[1]["message"]) == ("[phone]", "[phone]")
