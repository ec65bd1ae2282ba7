import base64
import json

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from conversations.context import text_of
from conversations.formats.otlp import reading, wire
from conversations.formats.records import CallIn
from conversations.models import Conversation
from conversations.recording import traces
from costs.models import Charge
from tests.conversations.formats.exports.support import (
    FIXTURES,
    ONE_CALL,
    SONNET,
    fixture,
    labels,
    load,
    read,
    spend,
    zipped,
)
from tests.conversations.transfer.files import jsonl, transcripts

SAVED = (FIXTURES / "traces" / "multi-otel.pb").read_bytes()


def one_request_a_span():
    """Parents first, and the traces interleaved."""
    requests = []
    for group in MessageToDict(ExportTraceServiceRequest.FromString(SAVED))["resourceSpans"]:
        for span in (span for scope in group["scopeSpans"] for span in scope["spans"]):
            span |= {name: base64.b64decode(span[name]).hex() for name in span if name.endswith("Id")}
            requests.append({"resourceSpans": [{**group, "scopeSpans": [{"spans": [span]}]}]})
    return sorted(requests, key=lambda each: each["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["spanId"])


def stored():
    charges = Charge.objects.values_list("key", "user_id", "app", "agent", "cost_nanos", "created_at")
    return set(charges), transcripts()


@pytest.mark.django_db
def test_a_saved_request_gives_what_posting_it_gives_and_then_adds_nothing():
    load(SAVED)
    imported = stored()
    traces.receive(*wire.decode(SAVED, wire.PROTOBUF))
    assert stored() == imported

    Conversation.objects.all().delete()
    Charge.objects.all().delete()
    traces.receive(*wire.decode(SAVED, wire.PROTOBUF))

    assert stored() == imported
    assert len(imported[0]) == 17


@pytest.mark.parametrize(
    "layout",
    [
        lambda: SAVED + SAVED,
        lambda: len(SAVED).to_bytes(4) + SAVED,
        lambda: jsonl(*one_request_a_span()),
        lambda: json.dumps(
            {"resourceSpans": [r["resourceSpans"][0] for r in one_request_a_span()]}, indent=1
        ),
    ],
    ids=["repeated", "length first", "json lines", "json"],
)
def test_the_same_calls_are_read_in_each_layout_and_order(layout):
    assert read(layout()) == read(SAVED)


@pytest.mark.parametrize("path", sorted((FIXTURES / "traces").glob("[a-z]*")), ids=lambda path: path.name)
def test_each_tracers_saved_request_gives_the_calls_that_the_route_reads(path):
    body = path.read_bytes()
    posted, receipt = reading.records_in(
        *wire.decode(body, wire.JSON if path.suffix == ".json" else wire.PROTOBUF)
    )

    records, problems, _ = read(body)

    def essentials(calls):
        return {each.key: (each.user_id, each.session_id, each.request, each.response) for each in calls}

    assert essentials(map(CallIn.model_validate, records)) == essentials(posted)
    assert len(problems) == len(receipt.rejected)


@pytest.mark.django_db
@pytest.mark.parametrize("name", ["phoenix-api.json.gz", "phoenix.csv.gz", "phoenix.jsonl.gz"])
def test_spans_that_phoenix_exported_give_what_the_trace_sent_to_it_gives(name):
    assert load(fixture(name)) == ""
    imported = stored()

    traces.receive(*wire.decode((FIXTURES / "traces" / "lg-openinference.pb").read_bytes(), wire.PROTOBUF))

    assert stored() == imported
    assert spend() == (4, 4 * ONE_CALL)
    assert len(transcripts()["s-lg-openinference"]) == 8
    assert labels() == {("u-lg-openinference", "", ("tenant", "acme"))}


def test_messages_in_log_records_join_their_span_from_another_file():
    def pairs(**values):
        return [
            {"key": f"gen_ai.{k.replace('__', '.')}", "value": {"stringValue": v}} for k, v in values.items()
        ]

    ids = {"traceId": "ab" * 16, "spanId": "cd" * 8}
    span = ids | {"attributes": pairs(operation__name="chat", request__model=SONNET, usage__input_tokens="9")}
    events = {"gen_ai.user.message": {"content": "Hi"}, "gen_ai.choice": {"message": {"content": "Hello."}}}
    logs = [
        ids | {"eventName": name, "body": {"stringValue": json.dumps(body)}} for name, body in events.items()
    ]
    members = {
        "logs": {"resourceLogs": [{"scopeLogs": [{"logRecords": logs}]}]},
        "spans": {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]},
    }

    [record], _, _ = read(zipped(members))

    assert text_of(CallIn.model_validate(record).request.messages[0].content) == "Hi"


def test_protobuf_that_is_cut_off_gives_its_whole_spans():
    records, [problem], _ = read(SAVED[: len(SAVED) // 2])

    assert 0 < len(records) < 17
    assert "cut off" in problem
