"""A local HTTP server that answers as the Messages API does, for the real SDK to call."""

import json
import uuid
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler

from tests.support.local_server import LocalServer


@dataclass
class Answer:
    body: dict | str  # A string is sent as a stream of server-sent events.
    status: int = 200
    headers: dict = field(default_factory=dict)


def message(text="Noted.", *, model="claude-sonnet-4-6", input_tokens=1000, output_tokens=200, **fields):
    """A Messages API response."""
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [{"type": "text", "text": text}],
        "stop_reason": "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": input_tokens, "output_tokens": output_tokens},
        **fields,
    }


def streamed(reply):
    """A response of one text or tool call, as server-sent events."""
    [block] = reply["content"]
    if block["type"] == "text":
        empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    begun = reply | {"content": [], "stop_reason": None, "usage": reply["usage"] | {"output_tokens": 1}}
    events = {
        "message_start": {"message": begun},
        "content_block_start": {"index": 0, "content_block": block | empty},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": reply["stop_reason"]}, "usage": reply["usage"]},
        "message_stop": {},
    }
    return "".join(
        f"event: {name}\ndata: {json.dumps({'type': name, **rest})}\n\n" for name, rest in events.items()
    )


def usual(request):
    """A short reply, or where structured output is asked for, an empty list for each of its fields."""
    schema = request.get("output_config", {}).get("format", {}).get("schema")
    text = json.dumps({name: [] for name in schema["properties"]}) if schema else "Noted."
    return Answer(message(text, model=request["model"]))


class FakeClaude(LocalServer):
    """Gives the queued answers in order, and then the `usual`. `requests` holds the bodies it was sent."""

    def __init__(self):
        super().__init__(_Handler)
        self.requests = []
        self.answers = deque()  # Each an Answer, or a function from the request's body to one.

    def reply(self, text, **fields):
        self.answers.append(lambda request: Answer(message(text, **{"model": request["model"], **fields})))

    def fail(self, status, kind="api_error", reason="Something went wrong.", headers=None):
        body = {"type": "error", "error": {"type": kind, "message": reason}}
        self.answers.append(Answer(body, status, headers or {}))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        try:
            answer = self.server.answers.popleft()
        except IndexError:
            answer = usual
        if callable(answer):
            answer = answer(request)
        streamed = isinstance(answer.body, str)
        body = (answer.body if streamed else json.dumps(answer.body)).encode()
        self.send_response(answer.status)
        self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
        self.send_header("Content-Length", str(len(body)))
        for name, value in answer.headers.items():
            self.send_header(name, value)
        with suppress(ConnectionError):  # Some tests kill the caller while it waits.
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
