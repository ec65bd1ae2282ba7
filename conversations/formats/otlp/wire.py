"""OTLP/HTTP's two encodings."""

import re
from base64 import b64encode
from collections.abc import Iterator
from typing import Any, TypeVar

from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1 import trace_pb2

from conversations.formats.otlp.spans import Attributes, Json, Span
from ctxkit import inputs
from ctxkit.errors import Refused

PROTOBUF, JSON = "application/x-protobuf", "application/json"

M = TypeVar("M", bound=Message)

_HEX_ID = re.compile(r"(?:[0-9a-fA-F]{16}){1,2}")


def decode(body: bytes, content_type: str) -> tuple[list[Span], list[str]]:
    """The spans, and why each of the others could not be read."""
    if content_type == JSON:
        return _from_json(inputs.loads(body))
    if content_type != PROTOBUF:
        raise Refused(f"Send traces as {PROTOBUF} or {JSON}, not {content_type or 'untyped'}.", status=415)
    try:
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError as error:
        raise Refused(f"Not an OTLP trace request: {error}.") from None
    spans = []
    for group in request.resource_spans:
        resource = Attributes(group.resource.attributes)
        spans += [Span(span, resource) for scope in group.scope_spans for span in scope.spans]
    return spans, []


def answer(rejected: list[str], warnings: list[str], content_type: str) -> bytes:
    response = ExportTraceServiceResponse()
    if reasons := list(dict.fromkeys([*rejected, *warnings])):
        response.partial_success.rejected_spans = len(rejected)
        response.partial_success.error_message = " ".join(reason[:300] for reason in reasons[:5])
    if content_type == JSON:
        return json_format.MessageToJson(response, indent=None).encode()
    return response.SerializeToString()


def _from_json(request: Any) -> tuple[list[Span], list[str]]:
    spans, rejected = [], []
    for group in _listed(request, "resourceSpans"):
        listed = [span for scope in _listed(group, "scopeSpans") for span in _listed(scope, "spans")]
        resource = Attributes(_parse(group.get("resource") or {}, Resource()).attributes)
        for span in listed:
            try:
                spans.append(Span(_parse(span, trace_pb2.Span()), resource))
            except Refused as error:
                rejected.append(str(error))
    return spans, rejected


def _listed(parent: Any, name: str) -> list[Any]:
    if not isinstance(parent, dict) or not isinstance(listed := parent.get(name) or [], list):
        raise Refused(f"Not an OTLP trace request: expected an object with a list of {name}.")
    return listed


def _parse(fields: Any, into: M) -> M:
    try:
        return json_format.ParseDict(dict(_with_base64_ids(fields)), into, ignore_unknown_fields=True)
    except (json_format.ParseError, AttributeError) as error:
        raise Refused(f"Not an OTLP {into.DESCRIPTOR.name.lower()}: {error}") from None


def _with_base64_ids(fields: Json) -> Iterator[tuple[str, Any]]:
    """OTLP writes ids in hex, where protobuf's own JSON has base64."""
    for name, value in fields.items():
        is_hex = name in ("traceId", "spanId", "parentSpanId") and _HEX_ID.fullmatch(str(value))
        yield name, b64encode(bytes.fromhex(str(value))).decode() if is_hex else value
