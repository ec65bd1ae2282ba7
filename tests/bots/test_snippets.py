"""Real LangGraph, pydantic-ai and Vercel AI SDK bots, each copied from the Connect page.

A bot that OpenLLMetry traces is set up by the page's variables for any other tracer.
"""

import html
import os
import re
import subprocess
import sys
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.claude import Answer, FakeClaude, message, streamed
from tests.support.programs import missing, program
from tests.support.server import Installation
from tests.support.waiting import wait_until

pytestmark = pytest.mark.services

HERE = Path(__file__).parent
PYTHON = {"langgraph": "langgraph", "pydantic_ai": "pydantic_ai", "otlp": "opentelemetry.instrumentation"}
NODE = {"vercel6": HERE, "vercel7": HERE / "vercel7"}
BOTS = [*PYTHON, *NODE]
NO_TELEMETRY = {"LANGSMITH_TRACING": "false", "LOGFIRE_SEND_TO_LOGFIRE": "false", "DO_NOT_TRACK": "1"}


class Bot(NamedTuple):
    process: subprocess.Popen
    status_url: str


def look_up_then_answer(request):
    use = {"type": "tool_use", "id": "toolu_1", "name": "find_order", "input": {"number": "48213"}}
    has_looked = "tool_result" in str(request["messages"])
    reply = message("It has shipped.") if has_looked else message(content=[use], stop_reason="tool_use")
    return Answer(streamed(reply) if request.get("stream") else reply)


def command_for(name):
    if library := PYTHON.get(name):
        if not find_spec(library):
            missing("the `bots` extra. `make bots` installs it")
        return [sys.executable, "-"]
    if not (NODE[name] / "node_modules").is_dir():
        missing("the Node.js packages of tests/bots. `make bots` installs them")
    return [program("node"), "--input-type=module"]


def start(site, claude, name, command):
    page = site.operator.post("/connect/", data={"name": name, "scope": "record"}).text
    environment, snippet = (
        html.unescape(re.search(f'<pre id="{each}".*?>(.*?)</pre>', page, re.DOTALL)[1])
        for each in ("environment", name)
    )
    if name == "otlp":
        environment += "\n" + snippet.replace("my-bot", name)
        snippet = (HERE / "traced_bot.py").read_text()
    # The bots share a site, so each takes its own name for its app and its customer.
    script = site.folder / f"{name}.txt"
    script.write_text(snippet.replace("my-bot", name).replace("customer-17", name))
    base_url = claude.url if command[0] == sys.executable else f"{claude.url}/v1"
    inherited = {key: os.environ[key] for key in ("PATH", "HOME") if key in os.environ}
    with script.open() as source, script.with_suffix(".log").open("w") as log:
        process = subprocess.Popen(
            ["sh", "-c", f'{environment}\nexec "$@"', "sh", *command],
            env=inherited | NO_TELEMETRY | {"ANTHROPIC_API_KEY": "test", "ANTHROPIC_BASE_URL": base_url},
            cwd=NODE.get(name, HERE),
            stdin=source,
            stdout=log,
            stderr=log,
        )
    return Bot(process, re.search(r'hx-get="(/connect/status/\d+/)"', page)[1])


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    commands = {name: command_for(name) for name in BOTS}
    with FakeClaude() as claude, closing(Installation(tmp_path_factory.mktemp("bots"))) as site:
        claude.answers.extend([look_up_then_answer] * 2 * len(commands))
        site.serve("--role", "web")
        bots = {name: start(site, claude, name, command) for name, command in commands.items()}
        yield site, bots
        for bot in bots.values():
            bot.process.kill()
            bot.process.wait()


@pytest.mark.parametrize("name", BOTS)
def test_a_tool_loop_is_charged_once_reads_as_a_chat_and_turns_its_page_green(running, name):
    site, bots = running
    assert bots[name].process.wait(300) == 0, (site.folder / f"{name}.log").read_text()

    spend = site.api.get("/api/v1/spend", params={"user_id": name, "app": name}).json()
    assert (spend["calls"], spend["total_usd"]) == (2, "0.012")
    [chat] = site.api.get("/api/v1/conversations", params={"user_id": name}).json()["items"]
    assert chat["session_id"] == "chat-1"
    messages = site.api.get(f"/api/v1/conversations/{chat['id']}/messages").json()["items"]
    said = ["Where is order 48213?", "find_order", "Shipped", "It has shipped."]
    assert [text in str(each["content"]) for text, each in zip(said, messages, strict=True)] == [True] * 4
    assert "Connected" in site.operator.get(bots[name].status_url).text

    def is_counted():
        page = site.operator.get(f"/apps/{name}/").text
        return "2 calls recorded" in page and "All understood" in page

    wait_until(is_counted, 60, "the counts of what arrived")
