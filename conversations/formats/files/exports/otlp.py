"""Saved OTLP traces, as JSON or protobuf. A trace's spans are read together, as `/v1/traces` reads them."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from typing import IO

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

from conversations.formats.files import base
from conversations.formats.files.base import Fields, Found, Problem
from conversations.formats.files.exports import calls
from conversations.formats.files.exports.spool import FAULTS, Part, cause_of
from conversations.formats.files.exports.values import first
from conversations.formats.otlp import grouping, reading, wire
from conversations.formats.otlp.spans import Span
from conversations.formats.providers.values import objects
from ctxkit.errors import Refused

NAME = "OTLP"

# A request's first field, perhaps after the Collector's length prefix; and then a span's two ids.
_PROTOBUF = re.compile(rb"(?:[\x00-\x09]...)?\n.*?\n\x10.{16}\x12\x08", re.DOTALL)
_FIRST, _SECOND = 0x0A, 0x12  # The tags of fields 1 and 2, where they hold a message.
_FIXED_SIZES = {1: 8, 5: 4}


def matches(record: Fields) -> bool:
    return not record.keys().isdisjoint(("scopeSpans", "scope_spans", "scopeLogs"))


def read(record: Fields) -> Iterator[Part]:
    for scope in objects(first(record, "scopeSpans", "scope_spans"), "scopeSpans"):
        for span in objects(scope.get("spans"), "spans"):
            yield json_part(span, record.get("resource"))
    for scope in objects(record.get("scopeLogs"), "scopeLogs"):
        for log in objects(scope.get("logRecords"), "logRecords"):
            group = {"resource": record.get("resource"), "scopeLogs": [{"logRecords": [log]}]}
            time = str(first(log, "timeUnixNano", "observedTimeUnixNano"))
            trace = str(log.get("traceId") or time).lower()
            yield Part(_assemble, trace, ({"resourceLogs": [group]}, wire.JSON, True), _time(time))


def json_part(span: Fields, resource: Fields | None) -> Part:
    body = {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [span]}]}]}
    start = str(first(span, "startTimeUnixNano", "start_time_unix_nano"))
    trace = str(first(span, "traceId", "trace_id")).lower()
    return _span_part(trace, body, wire.JSON, start)


def is_protobuf(head: bytes) -> bool:
    return bool(_PROTOBUF.match(head))


def read_protobuf(file: IO[bytes]) -> Iterator[Part]:
    """A span at a time, so that one huge request needs little memory, and one that is cut off is not lost."""
    is_framed = file.read(1) != b"\n"
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    try:
        while file.tell() < size:
            end = int.from_bytes(file.read(4)) + file.tell() if is_framed else size
            for tag, group_end in _fields(file, end):
                if tag == _FIRST:
                    yield from _group(file, group_end)
    except (EOFError, DecodeError):
        raise Refused(
            f"The file is cut off or damaged near byte {min(file.tell(), size):,}. Earlier spans were read."
        ) from None


def _span_part(trace: str, body: bytes | Fields, content_type: str, start: int | str) -> Part:
    """Two tracers may report one call, each in a trace of its own. `grouping.links` finds the two."""
    part = Part(_assemble, trace, (body, content_type, False), _time(start))
    with suppress(*FAULTS):  # It is reported when its trace is read.
        span = wire.decode(body, content_type)[0][0]
        if report := reading.report_of(span):
            part.links = grouping.links(span, report)
    return part


def _time(nanoseconds: int | str) -> datetime | None:
    is_time = str(nanoseconds).isdecimal() and int(nanoseconds) < 2**64
    return datetime.fromtimestamp(int(nanoseconds) / 1e9, UTC) if is_time else None


def _group(file: IO[bytes], end: int) -> Iterator[Part]:
    resource = b""
    for tag, field_end in _fields(file, end):
        if tag == _FIRST:
            resource = _bytes(file, field_end)
        elif tag == _SECOND:
            for encoded in (_bytes(file, to) for inner, to in _fields(file, field_end) if inner == _SECOND):
                request = ExportTraceServiceRequest(resource_spans=[ResourceSpans()])
                request.resource_spans[0].resource.MergeFromString(resource)
                span = request.resource_spans[0].scope_spans.add().spans.add()
                span.MergeFromString(encoded)
                body = request.SerializeToString()
                yield _span_part(span.trace_id.hex(), body, wire.PROTOBUF, span.start_time_unix_nano)


def _fields(file: IO[bytes], end: int) -> Iterator[tuple[int, int]]:
    """Each field's tag and where it ends, with the file at its start. protobuf itself cannot stream."""
    while file.tell() < end:
        tag = _varint(file)
        if tag & 7 == 0:
            _varint(file)
            continue
        length = _varint(file) if tag & 7 == 2 else _FIXED_SIZES.get(tag & 7)
        if length is None or length >= 2**31:
            raise DecodeError
        field_end = file.tell() + length
        yield tag, field_end
        file.seek(field_end)


def _varint(file: IO[bytes]) -> int:
    value = 0
    for shift in count(0, 7):
        if not (byte := file.read(1)) or shift > 63:
            raise EOFError
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            break
    return value


def _bytes(file: IO[bytes], end: int) -> bytes:
    if (length := end - file.tell()) > base.MAX_RECORD_CHARACTERS:
        raise base.too_long()
    if len(data := file.read(length)) < length:
        raise EOFError
    return data


def _assemble(parts: list[Part]) -> Iterator[Found | Problem]:
    part_of: dict[Span, Part] = {}
    for part in parts:
        body, content_type, is_log = part.value
        try:
            spans, unreadable = wire.decode(body, content_type, wire.LOGS if is_log else wire.TRACES)
        except FAULTS as error:
            yield part.problem(cause_of(error))
            continue
        yield from map(part.problem, unreadable)
        part_of |= dict.fromkeys(spans, part)
    export = reading.Export(list(part_of))
    found = export.find_calls()
    for call in found:
        part = part_of[call.spans[0]]
        try:
            yield part.found(calls.checked(call.record(export.tree)))
        except FAULTS as error:
            yield part.problem(f"Trace {part.group[:40]}: {cause_of(error)}")
    yield from (parts[0].problem(reason) for reason in export.receipt.rejected)
    if not (found or export.receipt.rejected):
        yield parts[0].found({"warnings": ["Traces and log records with no model call were left out."]})
