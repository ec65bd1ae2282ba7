"""The HTTP client, and what each side's headers may carry to the other."""

from collections.abc import AsyncIterable, Mapping
from urllib.request import getproxies, proxy_bypass

import aiohttp
from django.conf import settings
from yarl import URL

from ctxadmin.gateway import faults, keys, labels
from ctxadmin.gateway.calls import Upstream
from ctxadmin.gateway.errors import Refusal
from ctxadmin.gateway.routes import Route
from ctxadmin.models import ApiKey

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
    # With a bot's two variables in its own environment, the gateway would call itself without end.
    if not settings.ANTHROPIC_API_KEY or keys.is_ours(settings.ANTHROPIC_API_KEY):
        message = "The gateway cannot call Claude. Where it runs, set ANTHROPIC_API_KEY to an Anthropic key."
        raise Refusal(503, message, {"x-should-retry": "false"})
    return Upstream(settings.ANTHROPIC_BASE_URL or ANTHROPIC, settings.ANTHROPIC_API_KEY)


class Client:
    """Make it on the event loop."""

    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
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
    secrets = [secret for secret in keys.secrets_in(given) if secret.startswith(ApiKey.PREFIX)]
    return {
        name: value
        for name, value in given.items()
        if name not in dropped
        and not name.startswith(_NOT_SENT_PREFIXES)
        and not any(secret in value for secret in secrets)
    }


def response_headers(response: aiohttp.ClientResponse) -> Headers:
    """A body that is compressed, though we asked for none, is passed on decompressed."""
    dropped = _NOT_RETURNED
    if response.headers.get("content-encoding", "").lower() in ("gzip", "deflate", "br", "zstd"):
        dropped = dropped | {"content-encoding", "content-length"}
    named = ((name.lower(), value) for name, value in response.raw_headers)
    return [(name, value) for name, value in named if name.decode("latin-1") not in dropped]


def refusal_for(error: aiohttp.ClientError, route: Route) -> Refusal:
    """The error's own text is not used, since it can hold the upstream's address and headers."""
    if isinstance(error.__cause__, Refusal):  # The bot's upload broke off.
        return error.__cause__
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError | aiohttp.InvalidURL):
        return Refusal(502, f"The upstream could not be reached ({type(error).__name__}).")
    if route is Route.MESSAGE:
        faults.count(faults.Fault.COST_UNKNOWN)
    if isinstance(error, TimeoutError):
        return Refusal(504, f"The upstream said nothing for {settings.GATEWAY_TIMEOUT_SECONDS:,} seconds.")
    return Refusal(502, f"The upstream broke off its answer ({type(error).__name__}).")
