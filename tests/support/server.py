"""A real installation, in processes of its own.

with Installation(tmp_path, DATABASE_URL=…) as site:  # `ctxadmin serve` is now running.
    site.api.post("/api/v1/calls", json=…)
    site.run("import_conversations", path)

Under pytest, leases and sweeps are short, and `serve` on a new SQLite database starts from a copy of one that
is already migrated. A benchmark gets neither.
"""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path

import httpx2
import psutil
import psycopg

from tests.support.ports import free_port
from tests.support.templates import template
from tests.support.waiting import wait_until

ROOT = Path(__file__).resolve().parents[2]
PASSWORD = "a password for tests"
_SETTINGS = ("CTXADMIN_", "ANTHROPIC_", "DJANGO_", "DATABASE_URL", "CELERY_", "EMAIL_URL")
_SHORT_TIMES = {"CTXADMIN_LEASE_SECONDS": "4", "CTXADMIN_SWEEP_SECONDS": "1", "CTXADMIN_RETRY_SECONDS": "1"}


class Server:
    """One `ctxadmin serve`, with the processes that it starts."""

    def __init__(self, site, arguments, port):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self._log = site.folder / f"serve-{len(site.servers)}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*site.command, "serve", "--port", str(port), *arguments],
                env=site.environment,
                cwd=site.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text()

    def wait_until_ready(self):
        wait_until(lambda: "is running" in self.output or self.process.poll() is not None, 300, "serve")
        assert self.process.poll() is None, self.output

    def processes(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def cpu_seconds(self):
        return sum(sum(process.cpu_times()[:4]) for process in self.processes())

    def stop(self, signal_number=signal.SIGTERM):
        """Signal every process, as Ctrl-C or a service manager does, and return the exit status."""
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal_number)
        return self.process.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)


class Installation:
    """A data folder and its settings. None are inherited: without DATABASE_URL it uses SQLite.

    With `from_scratch`, the first `serve` makes the tables and the first operator itself.
    """

    def __init__(self, folder, command=(sys.executable, ROOT / "manage.py"), from_scratch=False, **settings):
        is_test = "PYTEST_VERSION" in os.environ
        self._copies_template = is_test and not from_scratch and not settings.get("DATABASE_URL")
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data_dir = self.folder / "data"
        self.command = command
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.trust = True  # Behind a proxy, the SSL context that knows its certificate.
        self.servers = []
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(_SETTINGS)},
            "CTXADMIN_DATA_DIR": str(self.data_dir),
            "CTXADMIN_BASE_URL": self.url,
            "CTXADMIN_ADMIN_PASSWORD": PASSWORD,
            **(_SHORT_TIMES if is_test else {}),
            **settings,
        }

    def __enter__(self):
        self.serve()
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        for server in self.servers:
            server.kill()

    def serve(self, *arguments, port=None, wait=True):
        """Start `ctxadmin serve`. Use `with closing(Installation(…))` to choose the first one's arguments."""
        if self._copies_template and not (self.data_dir / "ctxadmin.sqlite3").exists():
            self._copy_template(demo="--demo" in arguments)
        server = Server(self, arguments, port or self.port)
        self.servers.append(server)
        if wait:
            server.wait_until_ready()
        return server

    def _copy_template(self, demo):
        def build(folder):
            with closing(Installation(folder, from_scratch=True)) as first:
                first.serve("--role", "web", *(["--demo"] if demo else [])).stop()
                (folder / "key").write_text(first.key)

        folder = template("demo" if demo else "empty", build)
        shutil.copytree(folder / "data", self.data_dir, dirs_exist_ok=True)
        self.key = (folder / "key").read_text()

    @property
    def server(self):
        return self.servers[-1]

    def run(self, *arguments, check=True):
        """Run another `ctxadmin` command on this installation."""
        command = [*self.command, *map(str, arguments)]
        result = subprocess.run(
            command, env=self.environment, cwd=self.folder, capture_output=True, text=True
        )
        assert result.returncode == 0 or not check, result.stdout + result.stderr
        return result

    def rows(self, query):
        if url := self.environment.get("DATABASE_URL"):
            database = psycopg.connect(url)
        else:
            database = sqlite3.connect(self.data_dir / "ctxadmin.sqlite3")
        with closing(database):
            return database.execute(query).fetchall()

    @cached_property
    def key(self):
        return self.run("create_key", "tests").stdout.splitlines()[-1]

    @cached_property
    def api(self):
        return self.client(Authorization=f"Bearer {self.key}")

    @cached_property
    def operator(self):
        return self.sign_in()

    def client(self, **headers):
        return httpx2.Client(
            base_url=self.url, headers=headers, verify=self.trust, timeout=60, trust_env=False
        )

    def sign_in(self, username="admin", password=PASSWORD):
        """An HTTP client that has been through the sign-in form."""
        client = self.client(Origin=self.url)
        client.get("/accounts/login/")
        form = {
            "username": username,
            "password": password,
            "csrfmiddlewaretoken": client.cookies["csrftoken"],
        }
        assert client.post("/accounts/login/", data=form).status_code == 302, "The sign-in was refused."
        client.headers["X-CSRFToken"] = client.cookies["csrftoken"]
        return client
