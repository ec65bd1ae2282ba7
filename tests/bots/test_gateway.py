"""The real Python and TypeScript SDKs, and LangChain's ChatAnthropic, through a real gateway."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.claude import message
from tests.support.gateway import UPSTREAM_KEY, Gateway
from tests.support.programs import missing, program
from tests.support.upstream import Upstream, reply

pytestmark = pytest.mark.services

HERE = Path(__file__).parent


def answer(line):
    target = line.received.target
    if target.endswith("/results"):
        result = {"custom_id": "1", "result": {"type": "succeeded", "message": message()}}
        line.answer(json.dumps(result).encode(), headers={"content-type": "application/x-jsonl"})
    elif "/batches/" in target:
        line.answer({"id": "msgbatch_1", "results_url": f"{line.server.url}{target}/results"})
    elif b"tool_result" in line.received.body:
        reply(line, message("It has shipped."))
    else:
        use = {"type": "tool_use", "id": "toolu_1", "name": "find_order", "input": {"number": "48213"}}
        reply(line, message(content=[use], stop_reason="tool_use"))


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Upstream() as upstream, Gateway(tmp_path_factory.mktemp("gateway"), upstream.url) as gateway:
        upstream.default = answer
        yield gateway, upstream


def command_for(name):
    if name == "typescript_sdk":
        if not (HERE / "node_modules/@anthropic-ai/sdk").is_dir():
            missing("the packages in tests/bots/package.json. `make bots` installs them")
        return [program("node"), HERE / "gateway_bot.mjs", name]
    if name == "langchain" and not find_spec("langchain_anthropic"):
        missing("the `bots` extra. `make bots` installs it")
    return [sys.executable, HERE / "gateway_bots.py", name]


@pytest.mark.parametrize(
    ("name", "after", "total_usd"),
    [("python_sdk", "", "0.012"), ("langchain", "", "0.012"), ("typescript_sdk", "succeeded\n", "0.015")],
)
def test_a_tool_loop_works_and_is_charged_once_and_reads_as_a_chat(running, name, after, total_usd):
    gateway, upstream = running
    environment = {key: os.environ[key] for key in ("PATH", "HOME") if key in os.environ}
    environment |= {"ANTHROPIC_BASE_URL": gateway.gateway_url, "ANTHROPIC_API_KEY": gateway.gateway_key}

    bot = subprocess.run(command_for(name), env=environment, capture_output=True, text=True, timeout=300)

    assert bot.stdout == f"It has shipped.\n{after}", bot.stderr
    assert {got.headers["x-api-key"] for got in upstream.requests} == {UPSTREAM_KEY}
    gateway.wait_until_recorded()
    spend = gateway.api.get("/api/v1/spend", params={"user_id": name, "app": "bot"}).json()
    assert spend["total_usd"] == total_usd
    [chat] = gateway.api.get("/api/v1/conversations", params={"user_id": name}).json()["items"]
    messages = gateway.api.get(f"/api/v1/conversations/{chat['id']}/messages").json()["items"]
    said = ["Where is order 48213?", "find_order", "Shipped", "It has shipped."]
    assert [text in str(each["content"]) for text, each in zip(said, messages, strict=True)] == [True] * 4
