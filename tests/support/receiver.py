import json
import threading
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Post(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(ThreadingHTTPServer):
    """A webhook on loopback that answers "ok", as Slack's do, and keeps every request.

    `answers` queues other statuses, each alone or with headers. While `is_open` is clear, it is silent.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/services/T1/B1/t0ken"
        self.posts = []
        self.answers = deque()
        self.is_open = threading.Event()
        self.is_open.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.is_open.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posts.append(Post(self.path, dict(self.headers), body))
        answer = self.server.answers.popleft() if self.server.answers else 200
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        self.server.is_open.wait()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Length": "2", **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"ok")

    def log_message(self, *arguments):
        pass
