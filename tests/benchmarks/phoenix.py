"""Arize Phoenix, to compare with. Its gRPC port listens on every interface, so it needs a closed network."""

import os
import re
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx2

from tests.support.ports import free_port
from tests.support.waiting import wait_until


class Phoenix:
    count_query = "SELECT count(*) FROM spans"
    cost_query = "SELECT sum(total_cost) FROM span_costs"
    headers = ()

    def __init__(self, folder, database_url, environment):
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            raise SystemExit("Run this in a network namespace that has only loopback.")
        self.environment = Path(environment)
        self.sqlite_file = Path(folder, "phoenix.db")
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.client = httpx2.Client(base_url=self.url, timeout=300, trust_env=False)
        settings = {
            "PHOENIX_HOST": "127.0.0.1",
            "PHOENIX_PORT": str(port),
            "PHOENIX_WORKING_DIR": folder,
            "PHOENIX_TELEMETRY_ENABLED": "false",
            "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        }
        if database_url:
            settings["PHOENIX_SQL_DATABASE_URL"] = database_url.replace("postgres:", "postgresql:", 1)
        with Path(folder, "log").open("w") as log:
            self.process = subprocess.Popen(
                [self.environment / "bin/phoenix", "serve"],
                env={"HOME": folder, **settings},
                cwd=folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.pid = self.process.pid

    def wait_until_ready(self):
        def answers():
            assert self.process.poll() is None, self.sqlite_file.with_name("log").read_text()
            with suppress(httpx2.TransportError):
                return self.client.get("/healthz").is_success

        wait_until(answers, 900, "Phoenix")

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.process.wait()

    def pages(self, order):
        """The queries that its own interface sends, read from its installed scripts."""
        scripts = self.environment.glob("lib/*/site-packages/phoenix/server/static/assets/index-*.js")
        source = "".join(script.read_text() for script in scripts)
        sessions, traces = (
            re.search(rf"`(query {name}\(.*?)`", source, re.DOTALL)[1]
            for name in ("ProjectPageQueriesSessionsQuery", "SessionDetailsTraceListQuery")
        )
        projects = self._ask("{ projects { edges { node { id name } } } }")["projects"]["edges"]
        [project] = [each["node"]["id"] for each in projects if each["node"]["name"] != "default"]
        every = {"id": project, "timeRange": {"start": "2000-01-01T00:00:00Z"}}
        matching = {**every, "sessionFilterCondition": f"'{order}' in any_input or '{order}' in any_output"}
        [found] = self._ask(sessions, **matching)["project"]["sessions"]["edges"]
        return {
            "list": lambda: self._ask(sessions, **every),
            "conversation": lambda: self._ask(traces, id=found["session"]["id"], first=50),
            "search": lambda: self._ask(sessions, **matching),
        }

    def _ask(self, query, **variables):
        answer = self.client.post("/graphql", json={"query": query, "variables": variables}).json()
        assert "errors" not in answer, answer["errors"]
        return answer["data"]
