import base64
import json

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from conversations.formats.otlp import wire
from conversations.models import Conversation
from conversations.recording import traces
from costs.models import Charge
from tests.conversations.formats.exports.support import FIXTURES, load, read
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
    traces.receive(SAVED, "application/x-protobuf")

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


def test_protobuf_that_is_cut_off_gives_its_whole_spans():
    records, [problem], _ = read(SAVED[: len(SAVED) // 2])

    assert 0 < len(records) < 17
    assert "cut off" in problem
