"""Spans and log records in OTLP's JSON form, put together into traces."""

import json

from conversations.formats.otlp import wire
from conversations.recording import traces
from tests.conversations.recording.bots import talk
from tests.conversations.recording.otlp.test_receiving import export, span, typed


def under(parent, child):
    return child | {"traceId": parent["traceId"], "parentSpanId": parent["spanId"]}


def chat(*texts, tokens=200, **attributes):
    """A GenAI span that names nobody. The last text is the reply."""
    content = {
        "gen_ai.input.messages": json.dumps(talk(*texts[:-1])),
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "content": "".join(texts[-1:])}]),
    }
    return span(
        {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "claude-sonnet-4-6",
            "gen_ai.usage.input_tokens": 5 * tokens,
            "gen_ai.usage.output_tokens": tokens,
            **(content if texts else {}),
            **attributes,
        }
    )


def receive(*spans):
    """The receipt's counts for the app."""
    return traces.receive(*wire.decode(export(*spans))).apps["shop"]


def pairs(values):
    return [{"key": key, "value": value_of(each)} for key, each in values.items()]


def value_of(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(value_of, value))}}
    return typed(value)


def log(of, name, body="", **attributes):
    ids = {name: of[name] for name in ("traceId", "spanId") if of}
    return {**ids, "eventName": name, "body": value_of(body), "attributes": pairs(attributes)}


def send_logs(api, *records):
    resource = {"attributes": pairs({"service.name": "shop"})}
    response = api.post(
        "/v1/logs", {"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": records}]}]}
    )
    assert response.status_code == 200
    return response.json().get("partialSuccess", {})
