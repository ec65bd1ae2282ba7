"""A bot's request, as the parts of the gateway hand it to each other."""

import json
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self
from uuid import uuid4

from ctxadmin.gateway.keys import Key
from ctxadmin.gateway.labels import Labels
from ctxadmin.gateway.routes import Route
from ctxkit import inputs
from ctxkit.errors import Refused
from ctxkit.inputs import MAX_ID_LENGTH

Json = dict[str, Any]

_CREDENTIALS = ("authorization_token", "authorization", "headers")


@dataclass(frozen=True)
class Upstream:
    """Where calls go. Only settings and server-side code choose it."""

    url: str
    api_key: str = field(repr=False)
    is_sample: bool = False
    """Its calls are recorded as sample data."""


@dataclass(frozen=True)
class Call:
    route: Route
    key: Key
    labels: Labels
    headers: Mapping[str, str] = field(repr=False)
    """The bot's, by lower-case name."""
    body: bytes = field(repr=False)
    """The bot's bytes, decompressed."""
    request: Json = field(repr=False)
    """`body`, after `parse`. It is not validated, so a field may be of any type. Never change it."""
    id: str = field(default_factory=lambda: uuid4().hex)
    started_at: float = field(default_factory=time.time)
    own_model: str = ""
    """The one that the bot asked for, if `with_model` has replaced it."""

    @property
    def model(self) -> str:
        return model if isinstance(model := self.request.get("model"), str) else ""

    @property
    def betas(self) -> list[str]:
        return [beta.strip() for beta in self.headers.get("anthropic-beta", "").split(",") if beta.strip()]

    def with_model(self, model: str) -> Self:
        request = self.request | {"model": model}
        return replace(self, request=request, body=encode(request), own_model=self.model[:MAX_ID_LENGTH])


def parse(body: bytes) -> Json:
    """Empty unless the body is a JSON object within ctxadmin's limits. The upstream judges such a request."""
    with suppress(Refused):
        if body and isinstance(value := inputs.loads(body), dict):
            return value
    return {}


def encode(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def without_credentials(request: Json) -> Json:
    """A request may hold the tokens of the bot's MCP servers."""
    kept = dict(request)
    for name in ("mcp_servers", "tools"):
        if isinstance(kept.get(name), list):
            kept[name] = [
                {key: value for key, value in each.items() if key not in _CREDENTIALS}
                if isinstance(each, dict)
                else each
                for each in kept[name]
            ]
    return kept


def decompress(body: bytes, encoding: str, limit: int) -> bytes:
    """As much of a gzip or deflate body as there is, up to `limit` bytes. Raises `zlib.error`."""
    if encoding.lower() in ("", "identity"):
        return body
    return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, limit)
