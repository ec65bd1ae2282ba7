"""Plays Claude for calls that a newcomer sends through the gateway. Each answer says that it is a sample."""

import json
import math
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from textwrap import indent
from typing import Any
from uuid import uuid4

from django.template.loader import render_to_string
from django.utils import timezone

from conversations.context import (
    Entry,
    History,
    count_content,
    count_text,
    default_factor,
    key_facts,
    text_of,
)
from conversations.context.blocks import blocks_of
from conversations.context.message_form import MARKER
from conversations.context.validity import unmarked
from conversations.formats.records import RequestIn
from conversations.lab.cache import LOOKBACK_BLOCKS, Marker, PromptCache

Json = dict[str, Any]

NOTICE = "[Sample answer from ctxadmin's stand-in. Claude was not called.]"
MOST_FACTS = 5


def invitation(gateway_url: str) -> str:
    command = render_to_string(
        "connect/snippets/gateway_sample.txt", {"gateway": {"sample_url": gateway_url}}
    )
    return f"Send a call through it with no key. A stand-in answers, not Claude:\n\n{indent(command, '  ')}"


class StandIn(ThreadingHTTPServer):
    """It listens on a free port of the loopback address, from a thread of its own."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._caches: dict[str, PromptCache] = {}
        threading.Thread(target=self.serve_forever, name="stand-in", daemon=True).start()

    def answer(self, request: RequestIn) -> Json:
        """It says what it was sent, so that a mode's effect shows. Its usage is an estimate."""
        said = [request.system, *(message.content for message in request.messages)]
        history = History(Entry.of("user", text_of(content).replace(NOTICE, "")) for content in said)
        facts = ", ".join(fact.text for fact in key_facts(history, limit=MOST_FACTS)) or "none"
        text = f"{NOTICE} Messages in the request: {len(request.messages)}. Facts in it: {facts}."
        cache = self._caches.setdefault(request.model, PromptCache(request.model))
        return {
            "id": f"msg_sample_{uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
            "stop_sequence": None,
            "usage": cache.send(*measure(request), timezone.now()).usage(count_text(text)),
        }


class _Handler(BaseHTTPRequestHandler):
    server: StandIn

    def do_POST(self) -> None:
        try:
            request = RequestIn.model_validate_json(self.rfile.read(int(self.headers["content-length"] or 0)))
        except ValueError:
            request = RequestIn.model_validate({})
        if not (request.model and request.messages):
            error = {
                "type": "invalid_request_error",
                "message": f"{NOTICE} Send JSON with a model and messages.",
            }
            self._send(400, "application/json", json.dumps({"type": "error", "error": error}))
        elif getattr(request, "stream", False):
            self._send(200, "text/event-stream", "".join(_events(self.server.answer(request))))
        else:
            self._send(200, "application/json", json.dumps(self.server.answer(request)))

    def log_message(self, *arguments: Any) -> None:
        """Calls are not logged."""

    def _send(self, status: int, content_type: str, body: str) -> None:
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(body.encode())))
        self.send_header("x-ctxadmin-sample", "true")
        self.end_headers()
        self.wfile.write(body.encode())


def measure(request: RequestIn) -> tuple[int, list[Marker]]:
    """The prompt's tokens, and its cache markers."""
    contents = [request.tools, request.system or [], *(message.content for message in request.messages)]
    tokens, prefixes, markers = 0, [0], []
    for block in (block for content in contents for block in blocks_of(content)):
        tokens += math.ceil(count_content([block]) * default_factor(request.model))
        prefixes.insert(0, hash((prefixes[0], json.dumps(unmarked(block)))))
        if block.get(MARKER):
            markers.append(Marker(tokens, prefixes[:-1][:LOOKBACK_BLOCKS]))
    return tokens, markers


def _events(message: Json) -> Iterator[str]:
    [block] = message["content"]
    events = {
        "message_start": {"message": message | {"content": [], "stop_reason": None}},
        "content_block_start": {"index": 0, "content_block": block | {"text": ""}},
        "content_block_delta": {"index": 0, "delta": {"type": "text_delta", "text": block["text"]}},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": "end_turn"}, "usage": message["usage"]},
        "message_stop": {},
    }
    for name, fields in events.items():
        yield f"event: {name}\ndata: {json.dumps({'type': name, **fields})}\n\n"
