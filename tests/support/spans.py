"""OTLP exports in JSON, with GenAI's attributes."""

import json
import secrets
import time


def attributes(values):
    return [
        {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": value}}
        for key, value in values.items()
    ]


def span(values, **fields):
    ids = {"traceId": secrets.token_hex(16), "spanId": secrets.token_hex(8)}
    return {
        **ids,
        "name": "work",
        "startTimeUnixNano": time.time_ns(),
        "attributes": attributes(values),
        **fields,
    }


def model_span(text="Hello", values=(), **fields):
    def said(role):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": f"{role}: {text}"}]}])

    usual = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "claude-sonnet-4-6",
        "gen_ai.usage.input_tokens": 1000,
        "gen_ai.usage.output_tokens": 200,
    }
    content = (
        {"gen_ai.input.messages": said("user"), "gen_ai.output.messages": said("assistant")} if text else {}
    )
    return span(usual | content | dict(values), **fields)


def export(app, *spans):
    resource = {"attributes": attributes({"service.name": app})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}]}]}


def log_export(app, parent, name, body):
    record = {"traceId": parent["traceId"], "spanId": parent["spanId"], "eventName": name}
    record |= {"timeUnixNano": time.time_ns(), "body": {"kvlistValue": {"values": attributes(body)}}}
    resource = {"attributes": attributes({"service.name": app})}
    return {"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": [record]}]}]}
