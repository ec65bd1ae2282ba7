"""ctxadmin as docs/deployment.md lays it out, on loopback: six machines that share only their servers."""

import secrets
from contextlib import ExitStack, closing
from datetime import UTC, datetime

import psycopg

from tests.support.claude import FakeClaude
from tests.support.nginx import Nginx
from tests.support.postgres import Postgres
from tests.support.redis import Redis
from tests.support.server import Installation
from tests.support.smtp import Mailbox
from tests.support.upstream import Upstream


class Cluster:
    """`site` is the first web machine; its `api` and `sign_in` go through the proxy, to both."""

    def __init__(self, folder):
        self.folder = folder

    def __enter__(self):
        with ExitStack() as stack:
            self.postgres = stack.enter_context(Postgres())
            self.redis = stack.enter_context(Redis())
            self.mailbox = stack.enter_context(Mailbox())
            self.claude = stack.enter_context(FakeClaude())
            self.upstream = stack.enter_context(Upstream())  # The gateway's, with no answer meant for a job.
            self.proxy = stack.enter_context(Nginx(self.folder / "nginx"))
            settings = self._settings()
            self.machines = {
                name: stack.enter_context(closing(Installation(self.folder / name, **settings)))
                for name in ("web-1", "web-2", "worker-1", "worker-2", "beat", "gateway")
            }
            self.machines["gateway"].environment["ANTHROPIC_BASE_URL"] = self.upstream.url
            self.site = self.machines["web-1"]
            self.site.url, self.site.trust = self.proxy.url, self.proxy.trust
            self.site.port, self.machines["web-2"].port = self.proxy.upstream_ports
            for server in [self.start(name) for name in self.machines]:  # Together, on an empty database.
                server.wait_until_ready()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def start(self, name):
        return self.machines[name].serve("--role", name.partition("-")[0], wait=False)

    def rows(self, query, *values):
        with psycopg.connect(self.postgres.url) as connection:
            return connection.execute(query, values or None).fetchall()

    def mail_about(self, text):
        return [mail for mail in self.mailbox.messages if text in mail.get_body(["plain"]).get_content()]

    def _settings(self):
        return {
            "CTXADMIN_BASE_URL": self.proxy.url,
            "CTXADMIN_SECRET_KEY": secrets.token_hex(32),
            "CTXADMIN_ALERT_EMAILS": "ops@example.com",
            "CTXADMIN_TIME_ZONE": f"Etc/GMT{datetime.now(UTC).hour - 12:+}",  # Noon, so no day ends in a run.
            "CTXADMIN_OWN_DAILY_CAP_USD": "1000",
            "DATABASE_URL": self.postgres.url,
            "CELERY_BROKER_URL": self.redis.url,
            "EMAIL_URL": f"smtp://127.0.0.1:{self.mailbox.port}",
            "ANTHROPIC_API_KEY": "sk-ant-test",
            "ANTHROPIC_BASE_URL": self.claude.url,
        }
