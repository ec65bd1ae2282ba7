"""A real gateway, in processes of its own, in front of a local stand-in for Claude.

with FakeClaude() as claude, Gateway(tmp_path, claude.url) as gateway:  # Mark the test `services`.
    gateway.call("Hello", user="ann", session="s1")
    gateway.wait_until_recorded()
    gateway.api.get("/api/v1/conversations")

It is an `Installation`, and takes seconds to start. Share it in a file, and give each test its own user.
"""

from functools import cached_property

import anthropic
import httpx2

from tests.support.ports import free_port
from tests.support.server import Installation
from tests.support.waiting import wait_until

UPSTREAM_KEY = "sk-ant-api03-the-upstream-key-of-the-tests"
MODEL = "claude-sonnet-4-6"


class Gateway(Installation):
    def __init__(self, folder, upstream_url, roles=("web", "gateway"), **settings):
        """With `roles=()`, the workers run too."""
        upstream = {"ANTHROPIC_BASE_URL": upstream_url, "ANTHROPIC_API_KEY": UPSTREAM_KEY}
        super().__init__(folder, **upstream | settings)
        self.roles = roles
        self.gateway_port = free_port()
        self.gateway_url = f"http://127.0.0.1:{self.gateway_port}"

    def __enter__(self):
        self.start()
        return self

    def start(self):
        roles = (word for role in self.roles for word in ("--role", role))
        return self.serve(*roles, "--gateway-port", str(self.gateway_port))

    def start_another(self):
        """Start a second gateway on the same data, and return its URL."""
        port = free_port()
        self.serve("--role", "gateway", "--gateway-port", str(port))
        return f"http://127.0.0.1:{port}"

    @cached_property
    def gateway_key(self):
        return self.run("create_key", "bot", "--scope", "gateway").stdout.splitlines()[-1]

    @cached_property
    def bot(self):
        """An HTTP client with a gateway key. The key's name, and so the default app, is `bot`."""
        headers = {"x-api-key": self.gateway_key, "anthropic-version": "2023-06-01"}
        return httpx2.Client(base_url=self.gateway_url, headers=headers, timeout=60, trust_env=False)

    def sdk(self, **options):
        return anthropic.Anthropic(base_url=self.gateway_url, api_key=self.gateway_key, **options)

    def call(self, request="Hello", *, url="", **labels):
        """Post a request, or one user message. A label `user` becomes the header `x-ctxadmin-user`."""
        if isinstance(request, str):
            request = {"model": MODEL, "max_tokens": 100, "messages": [{"role": "user", "content": request}]}
        return self.bot.post(f"{url}/v1/messages", json=request, headers=label_headers(**labels))

    def spooled(self, state="*"):
        return sorted((self.data_dir / "gateway").glob(f"{state}/*"))

    def wait_until_recorded(self):
        wait_until(lambda: not (self.spooled("open") or self.spooled("ready")), 60, "an empty spool")


def label_headers(**labels):
    return {f"x-ctxadmin-{name}": value for name, value in labels.items()}
