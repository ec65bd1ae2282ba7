"""OTLP/HTTP's two encodings, for spans and for log records."""

import json
import re
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from typing import Any, NamedTuple, TypeVar

from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from conversations.formats.otlp import labels
from conversations.formats.otlp.receipts import Receipt
from conversations.formats.otlp.spans import Attributes, Event, Json, Resource, Span, parsed, plain, span_key
from conversations.formats.providers.values import as_object
from ctxkit import inputs
from ctxkit.errors import Refused

PROTOBUF, JSON = "application/x-protobuf", "application/json"
MOST_REASONS = 5

M = TypeVar("M", bound=Message)

_HEX_ID = re.compile(r"(?:[0-9a-fA-F]{16}){1,2}")
# The `google.rpc.Code` of each HTTP status. Any other is INVALID_ARGUMENT or INTERNAL.
_CODES = {401: 16, 403: 7, 404: 5, 405: 12, 408: 4, 413: 8, 429: 8, 503: 14}


class Signal(NamedTuple):
    name: str
    request: type[Message]
    response: type[Message]
    item: type[Message]
    path: tuple[str, str, str]
    """The fields that lead from a request to its items."""


TRACES = Signal(
    "trace",
    trace_service_pb2.ExportTraceServiceRequest,
    trace_service_pb2.ExportTraceServiceResponse,
    trace_pb2.Span,
    ("resource_spans", "scope_spans", "spans"),
)
LOGS = Signal(
    "logs",
    logs_service_pb2.ExportLogsServiceRequest,
    logs_service_pb2.ExportLogsServiceResponse,
    LogRecord,
    ("resource_logs", "scope_logs", "log_records"),
)
SIGNALS_BY_PATH = {"/v1/traces": TRACES, "/v1/logs": LOGS, "/api/public/otel/v1/traces": TRACES}


class Unreadable(str):
    """Why an item could not be decoded."""

    app = ""


def decode(
    body: bytes | Json, content_type: str = JSON, signal: Signal = TRACES
) -> tuple[list[Span], list[Unreadable]]:
    """The spans, and why each of the others could not be read. JSON may come parsed.

    A log record is given as a child of the span that it names, with itself as its one event.
    """
    unreadable: list[Unreadable] = []
    if isinstance(body, dict) or content_type == JSON:
        items = _from_json(body if isinstance(body, dict) else inputs.loads(body), signal, unreadable)
    elif content_type == PROTOBUF:
        items = _from_protobuf(body, signal)
    else:
        raise Refused(f"Send OTLP as {PROTOBUF} or {JSON}, not {content_type or 'untyped'}.", status=415)
    if signal is TRACES:
        return [_span(item, resource) for item, resource in items], unreadable
    seen: Counter[bytes] = Counter()
    return [_log(item, resource, seen) for item, resource in items], unreadable


def answer(receipt: Receipt, content_type: str, signal: Signal = TRACES) -> bytes:
    response: Any = signal.response()
    if reasons := list(dict.fromkeys([*receipt.rejected, *receipt.warnings])):
        setattr(response.partial_success, f"rejected_{signal.path[-1]}", len(receipt.rejected))
        more = [f"There are {len(reasons) - MOST_REASONS:,} more reasons."] * (len(reasons) > MOST_REASONS)
        told = [reason[:300] for reason in reasons[:MOST_REASONS]]
        response.partial_success.error_message = " ".join([*told, *more])
    if content_type == JSON:
        return json_format.MessageToJson(response, indent=None).encode()
    return bytes(response.SerializeToString())


def refusal(status: int, message: str, content_type: str) -> tuple[bytes, str]:
    """A `google.rpc.Status` and its content type. JSON also has `detail`, like the API's other errors."""
    code = _CODES.get(status, 3 if status < 500 else 13)
    if content_type != PROTOBUF:
        return json.dumps({"code": code, "message": message, "detail": message}).encode(), JSON
    # This has the same two fields on the wire, and saves depending on Google's package of them.
    same = trace_service_pb2.ExportTracePartialSuccess(
        rejected_spans=code, error_message=inputs.clean_text(message)
    )
    return same.SerializeToString(), PROTOBUF


def _span(span: trace_pb2.Span, resource: Resource) -> Span:
    trace, name, attributes = span.trace_id.hex(), inputs.clean_text(span.name), Attributes(span.attributes)
    has_failed = span.status.code == trace_pb2.Status.STATUS_CODE_ERROR
    return Span(
        trace,
        span_key(trace, span.span_id),
        span_key(trace, span.parent_span_id),
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        resource,
        labels.read(attributes, name),
        name,
        attributes,
        [
            Event(each.name, each.time_unix_nano, Attributes(each.attributes).as_dict())
            for each in span.events
        ],
        error=inputs.clean_text(span.status.message) if has_failed else None,
        is_client=span.kind == trace_pb2.Span.SPAN_KIND_CLIENT,
        dropped_attributes=span.dropped_attributes_count,
        dropped_events=span.dropped_events_count,
    )


def _log(record: LogRecord, resource: Resource, seen: Counter[bytes]) -> Span:
    """A record has no id, so its key is a digest of it, and of how many like it came before."""
    trace, attributes, body = record.trace_id.hex(), Attributes(record.attributes), plain(record.body)
    is_named_by_body = isinstance(body, str) and body.startswith("claude_code.")
    name = str(
        body if is_named_by_body else record.event_name or attributes.get("event.name", "event_name") or ""
    )
    time = record.time_unix_nano or record.observed_time_unix_nano
    took = attributes.get("duration_ms")
    whole = record.SerializeToString(deterministic=True)
    seen[digest := sha256(whole).digest()] += 1
    return Span(
        trace,
        span_key(trace, sha256(b"%b%d" % (digest, seen[digest])).digest()[:12]),
        span_key(trace, record.span_id),
        max(time - int(took) * 10**6, 0) if str(took).isdecimal() and len(str(took)) < 10 else time,
        time,
        resource,
        labels.read(attributes, name),
        inputs.clean_text(name),
        attributes,
        [Event(name, time, attributes.as_dict() | as_object(parsed(body)))],
        is_log=True,
    )


def _from_protobuf(body: bytes, signal: Signal) -> Iterator[tuple[Any, Resource]]:
    try:
        request = signal.request.FromString(body)
    except DecodeError as error:
        raise Refused(f"Not an OTLP {signal.name} request: {error}.") from None
    groups, scopes, items = signal.path
    for group in getattr(request, groups):
        resource = labels.resource_of(Attributes(group.resource.attributes))
        yield from ((item, resource) for scope in getattr(group, scopes) for item in getattr(scope, items))


def _from_json(request: Any, signal: Signal, unreadable: list[Unreadable]) -> Iterator[tuple[Any, Resource]]:
    groups, scopes, items = signal.path
    if isinstance(request, dict) and request and request.keys().isdisjoint((groups, _camel(groups))):
        raise Refused(f"Not an OTLP {signal.name} request: it has no {_camel(groups)}.")
    for group in _listed(request, groups):
        listed = [item for scope in _listed(group, scopes) for item in _listed(scope, items)]
        described = _parse(group.get("resource") or {}, resource_pb2.Resource())
        resource = labels.resource_of(Attributes(described.attributes))
        for item in listed:
            try:
                yield _parse(item, signal.item()), resource
            except Refused as error:
                unreadable.append(Unreadable(error))
                unreadable[-1].app = resource.app


def _listed(parent: Any, name: str) -> list[Any]:
    listed = isinstance(parent, dict) and (parent.get(_camel(name)) or parent.get(name) or [])
    if not isinstance(listed, list):
        raise Refused(f"Not an OTLP request: expected an object with a list of {_camel(name)}.")
    return listed


def _camel(name: str) -> str:
    first, _, second = name.partition("_")
    return first + second.title()


def _parse(fields: Any, into: M) -> M:
    try:
        return json_format.ParseDict(dict(_with_base64_ids(fields)), into, ignore_unknown_fields=True)
    except (json_format.ParseError, AttributeError) as error:
        raise Refused(f"Not an OTLP {into.DESCRIPTOR.name.lower()}: {error}") from None


def _with_base64_ids(fields: Json) -> Iterator[tuple[str, Any]]:
    """OTLP writes ids in hex, where protobuf's own JSON has base64."""
    for name, value in fields.items():
        is_hex = name.endswith(("Id", "_id")) and _HEX_ID.fullmatch(str(value))
        yield name, b64encode(bytes.fromhex(str(value))).decode() if is_hex else value
