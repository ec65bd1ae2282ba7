"""A local server for the gateway to call. It keeps each request as it came, and answers as scripted."""

import json
import select
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler

from tests.support.claude import message, streamed
from tests.support.local_server import LocalServer


@dataclass
class Received:
    method: str
    target: str
    headers: dict
    body: bytes


class Upstream(LocalServer):
    """Each of `scripts` is a function that is given a `Line`. After them, `default` answers."""

    request_queue_size = 2048

    def __init__(self):
        super().__init__(Line)
        self.requests = []
        self.scripts = deque()
        self.default = reply

    def will_answer(self, body, status=200, headers=None):
        self.scripts.append(lambda line: line.answer(body, status, headers))


class Line(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self, body, status=200, headers=None):
        """A body that is not bytes is sent as JSON."""
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._begin(
            status, {"content-type": "application/json", "content-length": len(body), **(headers or {})}
        )
        self.wfile.write(body)

    def begin_stream(self, content_type="text/event-stream; charset=utf-8"):
        self._begin(200, {"content-type": content_type, "transfer-encoding": "chunked"})

    def write(self, *pieces):
        """An empty piece ends the stream."""
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    def stream(self, *pieces):
        self.begin_stream()
        self.write(*pieces, b"")

    def break_off(self):
        self.close_connection = True

    def wait_for_hang_up(self, seconds=60):
        self.break_off()
        return bool(select.select([self.connection], [], [], seconds)[0])

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _respond(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.received = Received(self.command, self.path, headers, self._body())
        self.server.requests.append(self.received)
        try:
            script = self.server.scripts.popleft()
        except IndexError:
            script = self.server.default
        script(self)

    do_GET = do_POST = do_DELETE = do_PUT = _respond

    def _body(self):
        if self.headers["transfer-encoding"] != "chunked":
            return self.rfile.read(int(self.headers["content-length"] or 0))
        pieces = []
        while not pieces or pieces[-1]:
            pieces.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(pieces)

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *arguments):
        pass


def events(response):
    """A response's server-sent events, one by one."""
    return [f"{event}\n\n".encode() for event in streamed(response).split("\n\n")[:-1]]


def reply(line, response=None):
    """Answer a message, as a stream if it asks for one."""
    response = response or message()
    if b'"stream":true' in line.received.body.replace(b" ", b""):
        line.stream(*events(response))
    else:
        line.answer(response)
