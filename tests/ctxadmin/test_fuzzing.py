"""Schemathesis makes requests, valid and not, from the API's own schema. FUZZ_EXAMPLES=200 makes more."""

import os
import subprocess
import sys
from contextlib import closing, nullcontext
from pathlib import Path

import pytest

from tests.support.chats import order_talk
from tests.support.claude import FakeClaude
from tests.support.postgres import scratch_database
from tests.support.server import Installation

pytestmark = pytest.mark.services


@pytest.fixture(params=["SQLite", "PostgreSQL"])
def site(request, tmp_path):
    database = scratch_database() if request.param == "PostgreSQL" else nullcontext("")
    with database as url, FakeClaude() as claude:
        settings = {"DATABASE_URL": url, "ANTHROPIC_API_KEY": "sk-ant-test", "ANTHROPIC_BASE_URL": claude.url}
        with closing(Installation(tmp_path, **settings)) as site:
            site.serve("--role", "web")
            yield site


def test_no_request_is_answered_with_a_server_error(site):
    talk = [{"role": "assistant" if n % 2 else "user", "content": t} for n, t in enumerate(order_talk(12))]
    chat = site.api.post("/api/v1/conversations", json={"user_id": "fuzzed", "messages": talk}).json()
    (site.folder / "openapi.json").write_bytes(site.sign_in().get("/api/openapi.json").content)
    (site.folder / "schemathesis.toml").write_text(f'[parameters]\n"path.id" = "{chat["id"]}"\n')
    examples = os.environ.get("FUZZ_EXAMPLES")
    options = {
        "url": site.url,
        "header": f"Authorization: Bearer {site.key}",
        "checks": "not_a_server_error",
        "phases": "coverage,fuzzing" if examples else "fuzzing",
        "max-examples": examples or 10,
        "seed": 1,
        "suppress-health-check": "all",
        "request-timeout": 60,
    }
    command = [Path(sys.executable).with_name("schemathesis"), "run", "openapi.json"]
    command += [f"--{name}={value}" for name, value in options.items()]
    result = subprocess.run(command, cwd=site.folder, capture_output=True, text=True)
    print(result.stdout, result.stderr, site.server.output)  # noqa: T201
    assert result.returncode == 0
    assert "Traceback" not in site.server.output
    assert len(site.api.get("/api/v1/conversations").json()["items"]) > 1
