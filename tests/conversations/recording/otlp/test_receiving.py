"""Spans as other senders write them, and bad ones."""

import gzip
import json
from itertools import count

import pytest
from django.db import OperationalError
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from conversations.models import Conversation, Exchange
from conversations.recording import traces
from conversations.recording.match import transcript
from costs.models import Charge
from ctxadmin.server.protocol import Response
from ctxkit.errors import Refused
from tests.conversations.recording.bots import talk
from tests.support.claude import message

PROTOBUF = "application/x-protobuf"
START = 1_796_115_600 * 10**9
NANOS = 1000 * 3000 + 200 * 15_000

_ids = count(1)


def span(attributes, **fields):
    """In OTLP's JSON form."""
    number = next(_ids)
    return {
        "traceId": f"{number:032x}",
        "spanId": f"{number:016x}",
        "name": "chat",
        "startTimeUnixNano": str(START + number * 10**10),
        "endTimeUnixNano": str(START + number * 10**10 + 1_500_000_000),
        "attributes": [
            {"key": key, "value": typed(each)} for key, each in attributes.items() if each is not None
        ],
        **fields,
    }


def typed(value):
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def llm(messages=None, reply="Hello.", **attributes):
    """An OpenInference span with no response id."""
    return span(
        {
            "openinference.span.kind": "LLM",
            "user.id": "u",
            "session.id": "s",
            "llm.model_name": "claude-sonnet-4-6",
            "llm.token_count.prompt": 1000,
            "llm.token_count.completion": 200,
            "input.value": json.dumps({"messages": messages or talk("Hi")}),
            "llm.output_messages.0.message.role": "assistant",
            "llm.output_messages.0.message.content": reply,
            **attributes,
        }
    )


def export(*spans):
    resource = {"attributes": [{"key": "service.name", "value": typed("shop")}]}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}]}]}


def send(api, *spans):
    response = api.post("/v1/traces", export(*spans))
    assert (response.status_code, response["Content-Type"]) == (200, "application/json")
    return response.json().get("partialSuccess", {})


def as_protobuf(*spans):
    request = ExportTraceServiceRequest()
    into = request.resource_spans.add().scope_spans.add().spans
    for each in spans:
        added = into.add(trace_id=bytes.fromhex(each["traceId"]), span_id=bytes.fromhex(each["spanId"]))
        for pair in each["attributes"]:
            [(kind, value)] = pair["value"].items()
            field = {"int_value": int(value)} if kind == "intValue" else {"string_value": value}
            added.attributes.add(key=pair["key"], value=field)
    return request.SerializeToString()


def said():
    return [each.body for each in Conversation.objects.get().messages.current()]


def test_a_span_with_no_response_id_is_one_call_in_every_encoding(api):
    one = llm()
    for body, content_type in [
        (json.dumps(export(one)).encode(), "application/json"),
        (as_protobuf(one), PROTOBUF),
    ]:
        assert api.post("/v1/traces", body, content_type).status_code == 200
        zipped = api.post(
            "/v1/traces", gzip.compress(body), content_type, headers={"Content-Encoding": "gzip"}
        )
        assert zipped.status_code == 200

    exchange = Exchange.objects.get()
    assert (Charge.objects.get().cost_nanos, exchange.latency_ms) == (NANOS, 1500)
    assert (exchange.conversation.app, said()) == ("shop", ["Hi", "Hello."])


def test_two_alike_spans_with_no_response_id_are_two_calls(api):
    send(api, llm(), llm())

    assert Charge.objects.count() == 2


def test_a_call_that_was_also_posted_is_billed_once(api):
    response = message("Hello.")
    api.post(
        "/calls",
        {"user_id": "u", "session_id": "s", "request": {"messages": talk("Hi")}, "response": response},
    )
    send(api, llm(**{"output.value": json.dumps(response)}))

    assert (Charge.objects.count(), Exchange.objects.count(), len(said())) == (1, 1, 2)


def test_messages_may_be_in_openais_form(api):
    function = {"name": "track", "arguments": '{"order": 7}'}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Where?"},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c1", "function": function}]},
        {"role": "tool", "tool_call_id": "c1", "content": "Leeds"},
    ]
    send(api, llm(messages, "In Leeds."))

    assert Conversation.objects.get().system_prompt == "Be brief."
    assert said() == [
        "Where?",
        [{"type": "tool_use", "id": "c1", "name": "track", "input": {"order": 7}}],
        [{"type": "tool_result", "tool_use_id": "c1", "content": "Leeds"}],
        "In Leeds.",
    ]


@pytest.mark.parametrize("whole", [None, "Message 11", '{"messages": [{"role": "user", "cont'])
def test_flat_messages_serve_where_the_whole_request_is_missing_or_cut_off(api, whole):
    texts = [f"Message {n}" for n in range(11)]
    flat = {
        f"llm.input_messages.{index}.message.{name}": value
        for index, each in enumerate(talk(*texts))
        for name, value in each.items()
    }
    send(api, llm(**dict(sorted(flat.items())), **{"input.value": whole}))

    assert said() == [*texts, "Hello."]


@pytest.mark.parametrize("whole", [None, "__REDACTED__"])
def test_a_span_with_no_content_is_spend(api, whole):
    assert send(api, llm(reply=None, **{"input.value": whole})) == {}

    assert (Charge.objects.get().cost_nanos, Conversation.objects.count()) == (NANOS, 0)


def test_cached_tokens_are_taken_out_of_the_prompts_figure(api):
    details = "llm.token_count.prompt_details"
    send(api, llm(**{f"{details}.cache_read": 600, f"{details}.cache_write": 300}))

    assert Charge.objects.get().cost_nanos == 100 * 3000 + 600 * 300 + 300 * 3750 + 200 * 15_000


def test_other_spans_are_ignored_though_they_add_up_their_childrens_tokens(api):
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": 1000}
    others = [span({"http.method": "GET"}), span(agent), llm(**{"openinference.span.kind": "CHAIN"}), {}]

    assert send(api, *others) == {}
    assert not Charge.objects.exists()


def test_the_user_and_session_may_be_on_a_parent_span(api):
    parent, child = span({"enduser.id": "kim", "session.id": 7}), llm(**{"user.id": None, "session.id": None})
    send(api, child | {"traceId": parent["traceId"], "parentSpanId": parent["spanId"]}, parent)

    assert Conversation.objects.values_list("user_id", "session_id").get() == ("kim", "7")


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (llm(**{"llm.token_count.prompt": "many"}), "'many' is not a token count"),
        (llm(**{"llm.token_count.completion": -5}), "output_tokens"),
        (llm(**{"llm.token_count.prompt": 2**62}), "input_tokens"),
        (llm(**{"llm.token_count.prompt": None, "llm.token_count.completion": None}), "no token counts"),
        (
            llm(**{"llm.token_count.prompt": None, "llm.token_count.completion": None})
            | {"droppedAttributesCount": 9},
            "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT",
        ),
        (llm(**{"llm.model_name": None}), "names no model"),
        (llm(**{"user.id": "x" * 256}), "255"),
        (llm() | {"attributes": "none"}, "Not an OTLP span"),
        (llm() | {"startTimeUnixNano": "noon"}, "Not an OTLP span"),
        ("span", "Not an OTLP span"),
    ],
)
def test_one_bad_span_is_named_and_does_not_fail_its_batch(api, bad, reason):
    answer = send(api, llm(), bad, llm(talk("Hi", "Hello.", "Bye"), "Bye."))

    assert answer["rejectedSpans"] == "1"
    assert reason in answer["errorMessage"]
    assert (Charge.objects.count(), said()) == (2, ["Hi", "Hello.", "Bye", "Bye."])


def test_protobuf_is_answered_in_protobuf(api):
    response = api.post("/v1/traces", as_protobuf(llm(), llm(**{"llm.model_name": None})), PROTOBUF)

    assert ExportTraceServiceResponse.FromString(response.content).partial_success.rejected_spans == 1


def test_a_span_with_unreadable_messages_keeps_its_spend(api):
    answer = send(api, llm([{"role": "narrator", "content": "Once"}]))

    assert "stored without its messages" in answer["errorMessage"]
    assert ("rejectedSpans" in answer, Charge.objects.get().cost_nanos) == (False, NANOS)


def test_a_span_for_a_full_conversation_keeps_its_spend(transactional_db, api, monkeypatch):
    monkeypatch.setattr(transcript, "MAX_MESSAGES", 2)
    answer = send(api, llm(), llm(talk("Hi", "Hello.", "Bye"), "Bye."))

    assert "limit is 2" in answer["errorMessage"]
    assert (said(), Conversation.objects.get().cost_nanos) == (["Hi", "Hello."], 2 * NANOS)


def test_a_nul_or_half_an_emoji_is_replaced(api):
    one = llm(talk("a\x00\ud83d"), "b\x00", **{"user.id": "u\x00"})
    api.post("/v1/traces", as_protobuf(one), PROTOBUF)

    assert (Charge.objects.get().user_id, said()) == ("u\ufffd", ["a\ufffd\ufffd", "b\ufffd"])


@pytest.mark.parametrize(
    ("body", "content_type", "status", "cause"),
    [
        (b'{"resourceLogs": []}', "application/json", 400, "no resourceSpans"),
        (b"{", "application/json", 400, "Not valid JSON"),
        (b"[]", "application/json", 400, "resourceSpans"),
        (b'{"resourceSpans": [7]}', "application/json", 400, "scopeSpans"),
        (b"{}", "text/plain", 415, "text/plain"),
    ],
)
def test_a_body_that_is_not_otlp_is_refused(api, body, content_type, status, cause):
    response = api.post("/v1/traces", body, content_type)

    assert (response.status_code, cause in response.json()["detail"]) == (status, True)
    assert response.json() == {"code": 3, **dict.fromkeys(["message", "detail"], response.json()["detail"])}


@pytest.mark.parametrize("path", ["/v1/traces", "/v1/logs"])
def test_a_refusal_of_protobuf_is_a_status_in_protobuf(api, client, path):
    responses = {
        (400, 3, "Not an OTLP"): api.post(path, b"\xff\xff\xff", PROTOBUF),
        (400, 3, "not valid gzip"): api.post(path, b"x", PROTOBUF, headers={"Content-Encoding": "gzip"}),
        (401, 16, "API key"): client.post(path, b"x", PROTOBUF),
        (405, 12, "takes POST"): client.put(path, b"x", PROTOBUF),
    }

    for (http, code, cause), response in responses.items():
        status = Status.FromString(response.content)
        assert (response.status_code, response["Content-Type"], status.code) == (http, PROTOBUF, code)
        assert cause in status.message


def test_the_servers_own_refusal_is_a_status_too():
    scope = {"path": "/v1/traces", "headers": [(b"content-type", PROTOBUF.encode())]}
    response = Response.refusal(Refused("Busy.", status=503), scope)

    assert Status.FromString(response.body) == Status(code=14, message="Busy.")
    assert dict(response.headers) == {"Content-Type": PROTOBUF, "Retry-After": "5"}


def test_an_outage_is_a_status_that_asks_for_a_retry(api, monkeypatch):
    def fail(*arguments):
        raise OperationalError

    monkeypatch.setattr(traces, "receive", fail)
    api.raise_request_exception = False
    response = api.post("/v1/traces", as_protobuf(llm()), PROTOBUF)

    assert (response.status_code, Status.FromString(response.content).code) == (503, 14)


def test_spans_need_a_key(client, db):
    assert client.post("/v1/traces", export(llm()), "application/json").status_code == 401
