"""Phoenix's spans, from its API or a saved dataframe. They are turned back into OTLP, and read as that."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from conversations.formats.files.base import Fields
from conversations.formats.files.cells import read_count
from conversations.formats.files.exports import otlp
from conversations.formats.files.exports.spool import Part
from conversations.formats.files.exports.values import first, list_of, parsed, time_of
from conversations.formats.providers.values import as_object
from ctxkit.errors import Refused

NAME = "Phoenix"

_COLUMN = "attributes."
_TEXT = ("input.value", "output.value", "llm.invocation_parameters")
_WHOLE = ("metadata", "json_schema", "invocation_parameters", "arguments")


def matches(record: Fields) -> bool:
    match record:
        case {"context": {"span_id": _}} | {"context.trace_id": _} | {"spans": [{"context": _}, *_]}:
            return True
    return False


def read(record: Fields) -> Iterator[Part]:
    for span in record.get("spans", [record]):
        resource = as_object(as_object(span.get("resource")).get("attributes"))
        yield otlp.json_part(_span(span), {"attributes": _pairs(resource)})


def _span(span: Fields) -> Fields:
    context = as_object(span.get("context"))
    attributes = as_object(parsed(span.get("attributes"))) | {
        name.removeprefix(_COLUMN): value if name.removeprefix(_COLUMN) in _TEXT else parsed(value)
        for name, value in span.items()
        if name.startswith(_COLUMN)
    }
    # Its API flattens even what was sent as one JSON text.
    if flat := [name for name in attributes if name.startswith("metadata.")]:
        attributes["metadata"] = {name.removeprefix("metadata."): attributes.pop(name) for name in flat}
    if span.get("span_kind"):
        attributes["openinference.span.kind"] = span["span_kind"]
    status = span.get("status_code") or as_object(span.get("status")).get("status_code")
    return {
        "traceId": _id(span.get("context.trace_id") or context["trace_id"]),
        "spanId": _id(first(span, "context.span_id", "context.span_id.1") or context["span_id"]),
        "parentSpanId": _id(span.get("parent_id") or ""),
        "name": span.get("name") or "",
        "startTimeUnixNano": _nanoseconds(span.get("start_time")),
        "endTimeUnixNano": _nanoseconds(span.get("end_time")),
        "status": {"code": 2 if status == "ERROR" else 0, "message": span.get("status_message") or ""},
        "attributes": _pairs(attributes),
        "events": [
            {
                "name": event.get("name"),
                "timeUnixNano": _nanoseconds(event.get("timestamp")),
                "attributes": _pairs(as_object(event.get("attributes"))),
            }
            for event in list_of(span.get("events"))
            if isinstance(event, dict)
        ],
    }


def _id(given: Any) -> str:
    return str(given).removeprefix("0x").replace("-", "")


def _nanoseconds(value: Any) -> int:
    time = time_of(value)
    return round(time.timestamp() * 1e6) * 1000 if time else 0


def _pairs(attributes: Fields) -> list[Fields]:
    return [{"key": name, "value": _any_value(name, value)} for name, value in _flattened(attributes, "")]


def _flattened(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Phoenix nests what OpenInference sent flat."""
    if isinstance(value, dict) and name.endswith(_WHOLE):
        yield name, json.dumps(value)
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from _flattened(each, f"{name}.{key}" if name else key)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for index, each in enumerate(value):
            yield from _flattened(each, f"{name}.{index}")
    elif value is not None:
        yield name, value


def _any_value(name: str, value: Any) -> Fields:
    if ".token_count." in name or ".usage." in name:  # A column of counts with gaps is written as floats.
        with suppress(Refused):
            if (count := read_count(name, value)) is not None:
                return {"intValue": count}
    match value:
        case bool():
            return {"boolValue": value}
        case float() if not value.is_integer():
            return {"doubleValue": value}
        case int() | float():
            return {"intValue": int(value)}
        case list():
            return {"arrayValue": {"values": [_any_value("", each) for each in value]}}
    return {"stringValue": str(value)}
