"""Put a streamed reply back together, as far as it came."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import anthropic
import httpx2

from ctxadmin_client.records import Json

# A final event has these beside its `delta`.
_MESSAGE_FIELDS = ("context_management", "input_transformations", "diagnostics")


class StreamedReply:
    """Plain JSON rather than the SDK's models, so that block types newer than the SDK come through."""

    def __init__(self, response: httpx2.Response) -> None:
        self.message: Json | None = None
        self.error: Json | None = None
        self.has_final_usage = False
        self._blocks: dict[int, Json] = {}
        self._tool_inputs: defaultdict[int, list[str]] = defaultdict(list)
        for event in _events(response):
            self._apply(event)
        for index, pieces in self._tool_inputs.items():
            with suppress(ValueError):  # No arguments, or the stream broke off inside them.
                self._blocks[index]["input"] = json.loads("".join(pieces))
        if self.message is not None:
            self.message["content"] = [*(self.message.get("content") or []), *self._blocks.values()]

    def _apply(self, event: Json) -> None:
        match event.get("type"):
            case "error":
                self.error = event["error"]
            case "message_start":
                self.message = event["message"]
            case "content_block_start":
                self._start_block(event["index"], event["content_block"])
            case "content_block_delta":
                self._extend_block(event["index"], event["delta"])
            case "content_block_stop" if event.get("incomplete"):
                del self._blocks[event["index"]]
                self._tool_inputs.pop(event["index"], None)
            case "message_delta" if self.message is not None:
                self.message.update(event["delta"])
                self.message.update(_without_nulls({name: event.get(name) for name in _MESSAGE_FIELDS}))
                # The counts are running totals. What is null or absent here keeps its first value.
                self.message["usage"].update(_without_nulls(event["usage"]))
                self.has_final_usage = True

    def _start_block(self, index: int, block: Json) -> None:
        self._blocks[index] = block
        if block["type"] == "fallback" and self.message is not None:
            self.message["model"] = block["to"]["model"]

    def _extend_block(self, index: int, delta: Json) -> None:
        block = self._blocks[index]
        match delta.pop("type"):
            case "input_json_delta":
                self._tool_inputs[index].append(delta["partial_json"])
            case "citations_delta":
                block["citations"] = [*(block.get("citations") or []), delta["citation"]]
            case "text_delta":
                block["text"] += delta["text"]
            case "thinking_delta":
                block["thinking"] += delta["thinking"]
            case _:  # Signatures and compactions come whole.
                block.update(delta)


def _events(response: httpx2.Response) -> Iterator[Json]:
    with suppress(ValueError):  # A stream can break off in the middle of an event, or of a character.
        for event in anthropic.Stream.raw_events(response):
            if event.data:
                yield event.json()


def _without_nulls(values: Json) -> Json:
    return {name: value for name, value in values.items() if value is not None}
