import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import pytest

from ctxadmin_client import Ctxadmin, outbox
from tests.support.claude import FakeClaude

ANTHROPIC_KEY = "sk-ant-api03-not-a-real-key-0123456789"
ASK = {"model": "claude-sonnet-4-6", "max_tokens": 100, "messages": [{"role": "user", "content": "Hello"}]}


class Collector(ThreadingHTTPServer):
    """Takes calls as ctxadmin does, and can be made to stall or to answer with the given statuses."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls = []
        self.received = []
        self.statuses = deque()
        self.answer = {"detail": "the reason"}
        self.reached = threading.Event()
        self.awake = threading.Event()
        self.awake.set()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.append(f"{self.headers}{body.decode()}")
        self.server.reached.set()
        self.server.awake.wait()
        status = self.server.statuses.popleft() if self.server.statuses else 200
        if status is None:
            return  # Hang up without an answer.
        if status == 200:
            self.server.calls.append(json.loads(body))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.answer).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(outbox, "FIRST_PAUSE", 0.001)


@pytest.fixture
def collector():
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.awake.set()
        server.shutdown()


@pytest.fixture
def model():
    with FakeClaude() as server:
        yield server


@pytest.fixture
def ctxadmin(collector):
    with Ctxadmin(collector.url, "ctx_key", app="shop", timeout=30) as client:
        yield client


def sdk(model, ctxadmin, kind=anthropic.Anthropic, **options):
    options = {"max_retries": 0, "base_url": model.url, **options}
    return kind(api_key=ANTHROPIC_KEY, middleware=[ctxadmin.recorder], **options)


@pytest.fixture
def bot(model, ctxadmin):
    return sdk(model, ctxadmin)


@pytest.fixture
def recorded(ctxadmin, collector):
    def calls():
        assert ctxadmin.flush()
        return collector.calls

    return calls
