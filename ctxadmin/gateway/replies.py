"""Reads a response of the Messages API, streamed or not, as far as it came."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from ctxadmin.gateway.calls import Json, parse
from ctxkit.errors import Refused
from ctxkit.inputs import clean

EVENT_STREAM = "text/event-stream"

# A final event has these beside its `delta`.
_MESSAGE_FIELDS = ("context_management", "input_transformations", "diagnostics")
_JOINED = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


@dataclass(frozen=True)
class Reply:
    message: Json | None = None
    error: Json | None = None
    is_partial: bool = False
    """The stream ended before its final usage."""


def read(status: int | None, content_type: str, body: bytes) -> Reply:
    if status is None:
        return Reply()
    if not 200 <= status < 300:
        return Reply(error={"status": status, **error_in(body)})
    if content_type == EVENT_STREAM:
        return _Stream().read(body)
    message = read_json(body)
    return Reply(message) if isinstance(message.get("usage"), dict) else Reply()


def read_json(body: bytes) -> Json:
    """A reply past ctxadmin's limits on JSON has been billed too, so only its content is left out."""
    if value := parse(body):
        return value
    with suppress(ValueError, RecursionError, Refused):
        if isinstance(value := clean(json.loads(body, object_hook=_without_content)), dict):
            return value
    return {}


def error_in(body: bytes) -> Json:
    match parse(body):
        case {"error": {"type": str(kind), "message": str(message)}}:
            return {"type": kind, "message": message}
    return {"type": "http_error", "message": body[:500].decode(errors="replace").replace("\x00", "")}


class _Stream:
    def __init__(self) -> None:
        self._message: Json | None = None
        self._error: Json | None = None
        self._has_final_usage = False
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)

    def read(self, body: bytes) -> Reply:
        for event in _events(body):
            with suppress(LookupError, TypeError, AttributeError):  # An odd event must not cost the charge.
                self._apply(event)
        if self._message is None:
            return Reply(error=self._error)
        self._join_pieces()
        content = [*(self._message.get("content") or []), *self._blocks.values()]
        return Reply(self._message | {"content": content}, self._error, not self._has_final_usage)

    def _apply(self, event: Json) -> None:
        match event["type"]:
            case "content_block_delta":
                self._extend_block(event["index"], event["delta"])
            case "error":
                self._error = event["error"]
            case "message_start":
                self._message = {**event["message"], "usage": {**event["message"]["usage"]}}
            case "content_block_start":
                block = self._blocks[event["index"]] = {**event["content_block"]}
                if block["type"] == "fallback" and self._message:
                    self._message["model"] = block["to"]["model"]
            case "content_block_stop" if event.get("incomplete"):
                del self._blocks[event["index"]]
            case "message_delta" if self._message:
                # The counts are running totals. What is null or absent here keeps its first value.
                self._message["usage"] |= _without_nulls(event["usage"])
                self._has_final_usage = True
                self._message |= _without_nulls({name: event.get(name) for name in _MESSAGE_FIELDS})
                self._message |= event["delta"]

    def _extend_block(self, index: int, delta: Json) -> None:
        block, kind = self._blocks[index], delta.pop("type")
        if name := _JOINED.get(kind):
            self._pieces[index, name].append(str(delta[name]))
        elif kind == "citations_delta":
            block["citations"] = [*(block.get("citations") or []), delta["citation"]]
        else:  # Signatures and compactions come whole.
            block.update(delta)

    def _join_pieces(self) -> None:
        for (index, name), pieces in self._pieces.items():
            block, text = self._blocks.get(index, {}), "".join(pieces)
            if name != "partial_json":
                block[name] = f"{block.get(name) or ''}{text}"
            elif arguments := parse(text.encode()):  # Not if the stream broke off inside them.
                block["input"] = arguments


def _events(body: bytes) -> Iterator[Json]:
    data: list[bytes] = []
    for line in [*body.splitlines(), b""]:
        if line.startswith(b"data:"):
            data.append(line[5:])
        elif data and not line:
            yield parse(b"\n".join(data))
            data = []


def _without_content(value: Json) -> Json:
    return value | {"content": []} if "usage" in value else value


def _without_nulls(values: Json) -> Json:
    return {name: value for name, value in values.items() if value is not None}
