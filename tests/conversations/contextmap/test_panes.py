import os
import subprocess

from conversations.contextmap import panes
from tests.support.programs import program

REQUEST = {
    "model": "claude-sonnet-4-6",
    "max_tokens": 10,
    "messages": [{"role": "user", "content": "It's $(touch made) `id` \\ \"订单\"\nJSON\n'''"}],
    "extra_headers": {"anthropic-beta": "a' $(touch made) 'b"},
    "extra_body": {"thinking": {"type": "adaptive"}},
}
BODY = {name: REQUEST[name] for name in ("model", "max_tokens", "messages")} | REQUEST["extra_body"]


def test_the_curl_command_sends_the_request_and_runs_none_of_its_text(claude, tmp_path):
    program("curl")
    command = panes.as_curl(REQUEST).replace(panes.URL, claude.url)
    subprocess.run(["sh", "-c", command], cwd=tmp_path, env={"PATH": os.environ["PATH"]}, check=True)
    assert claude.requests == [BODY]
    assert list(tmp_path.iterdir()) == []


def test_the_python_sends_the_request(claude, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-test")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", claude.url)
    exec(panes.as_python(REQUEST), {})
    assert claude.requests == [BODY]
