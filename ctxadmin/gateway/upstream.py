"""The HTTP client, and what each side's headers may carry to the other."""

from collections.abc import AsyncIterable, Iterable, Mapping
from urllib.request import getproxies, proxy_bypass

import aiohttp
from django.conf import settings
from yarl import URL

from ctxadmin.gateway import keys, labels
from ctxadmin.gateway.calls import Upstream
from ctxadmin.gateway.errors import Refusal

ANTHROPIC = "https://api.anthropic.com"
CONNECT_SECONDS = 10

Headers = list[tuple[bytes, bytes]]

_HOP_BY_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"}
_NOT_SENT = _HOP_BY_HOP | {
    *("host", "content-length", "expect", "accept-encoding", "range", "if-range"),
    *("x-api-key", "authorization", "cookie", "baggage", "forwarded", "x-real-ip"),
}
_NOT_SENT_PREFIXES = (labels.PREFIX, labels.PREFIX.replace("-", "_"), "proxy-", "x-forwarded-", "x-original-")
# An SDK would follow `location`, and take its gateway key along.
_NOT_RETURNED = _HOP_BY_HOP | {
    "location",
    "set-cookie",
    "alt-svc",
    "strict-transport-security",
    "date",
    "server",
}


def default() -> Upstream:
    if not settings.ANTHROPIC_API_KEY:
        message = "The gateway has no key to call Claude with. Set ANTHROPIC_API_KEY where it runs."
        raise Refusal(503, message, {"x-should-retry": "false"})
    return Upstream(settings.ANTHROPIC_BASE_URL or ANTHROPIC, settings.ANTHROPIC_API_KEY)


class Client:
    """Make it on the event loop."""

    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("accept", "content-type", "user-agent"),
            timeout=aiohttp.ClientTimeout(
                sock_connect=CONNECT_SECONDS, sock_read=settings.GATEWAY_TIMEOUT_SECONDS
            ),
        )
        self._proxies: dict[str, str | None] = {}

    async def send(
        self,
        upstream: Upstream,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes | AsyncIterable[bytes] | None,
    ) -> aiohttp.ClientResponse:
        """`target` is a path that `routes` knows, with its query."""
        return await self._session.request(
            method,
            URL(upstream.url.rstrip("/") + target, encoded=True),
            headers={**headers, "x-api-key": upstream.api_key, "accept-encoding": "identity"},
            data=body,
            allow_redirects=False,
            proxy=None if upstream.is_sample else self._proxy(upstream.url),
        )

    def _proxy(self, address: str) -> str | None:
        """As HTTPS_PROXY and NO_PROXY say. aiohttp's `trust_env` would use a thread for each call."""
        if address not in self._proxies:
            url = URL(address)
            self._proxies[address] = None if proxy_bypass(url.host or "") else getproxies().get(url.scheme)
        return self._proxies[address]


def request_headers(given: Mapping[str, str]) -> dict[str, str]:
    dropped = _NOT_SENT | {name.strip() for name in given.get("connection", "").lower().split(",")}
    secrets = [secret for secret in keys.secrets_in(given) if secret.startswith("ctx_")]
    return {
        name: value
        for name, value in given.items()
        if name not in dropped
        and not name.startswith(_NOT_SENT_PREFIXES)
        and not any(secret in value for secret in secrets)
    }


def response_headers(given: Iterable[tuple[bytes, bytes]]) -> Headers:
    return [
        (name.lower(), value) for name, value in given if name.lower().decode("latin-1") not in _NOT_RETURNED
    ]
