"""A local HTTP server that answers as the Admin API's cost report does."""

import json
from collections import deque
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

from tests.support.claude import Answer
from tests.support.local_server import LocalServer

ADMIN_KEY = "sk-ant-admin-test"


def cost(cents, model=None, cost_type="tokens"):
    return {"amount": cents, "currency": "USD", "model": model, "cost_type": cost_type}


def error(status, reason="No.", **headers):
    return Answer({"type": "error", "error": {"type": "api_error", "message": reason}}, status, headers)


class FakeCostReport(LocalServer):
    """Serves `costs` by day up to `today`, seven days a page. A queued answer comes first; None skips one."""

    def __init__(self, today):
        super().__init__(_Handler)
        self.today = today
        self.costs, self.queries, self.answers = {}, [], deque()

    def page(self, query):
        first = date.fromisoformat(query.get("page", query["starting_at"])[0][:10])
        end = self.today + timedelta(days=1)
        end = date.fromisoformat(query["ending_at"][0][:10]) if "ending_at" in query else end
        days = [first + timedelta(days=offset) for offset in range(min(7, (end - first).days))]
        has_more = (following := first + timedelta(days=7)) < end
        buckets = [{"starting_at": f"{day}T00:00:00Z", "results": self.costs.get(day, [])} for day in days]
        return Answer(
            {"data": buckets, "has_more": has_more, "next_page": str(following) if has_more else None}
        )


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.server.queries.append(query := parse_qs(url.query))
        if url.path != "/v1/organizations/cost_report" or query.get("group_by[]") != ["description"]:
            answer = error(404)
        elif self.headers["x-api-key"] != ADMIN_KEY or not self.headers["anthropic-version"]:
            answer = error(401, "invalid x-api-key")
        else:
            answer = (self.server.answers.popleft() if self.server.answers else None) or self.server.page(
                query
            )
        body = json.dumps(answer.body).encode()
        self.send_response(answer.status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(body),
            **answer.headers,
        }.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
