"""Which keys the gateway lets through."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from ctxadmin.gateway import snapshot, threads
from ctxadmin.gateway.errors import Refusal
from ctxadmin.models import ApiKey

LOOKUP_SECONDS = 2
LOOKUP_PAUSE_SECONDS = 0.1

_MAKE_ONE = "Make one with `ctxadmin create_key NAME --scope gateway`."


@dataclass(frozen=True)
class Key:
    id: int
    name: str
    scope: str = ApiKey.Scope.GATEWAY
    is_revoked: bool = False


def _read_keys() -> dict[str, Key]:
    rows = ApiKey.objects.values_list("digest", "pk", "name", "scope", "revoked_at")
    return {digest: Key(pk, name, scope, bool(revoked)) for digest, pk, name, scope, revoked in rows}


by_digest = snapshot.Part(_read_keys)


class _Lookups:
    """Requests with unknown keys share a reading, so that a flood of them costs the database little."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._began_at = 0.0

    async def read_again(self) -> None:
        asked_at = time.monotonic()
        async with self._lock:
            if self._began_at < asked_at:
                await asyncio.sleep(self._began_at + LOOKUP_PAUSE_SECONDS - time.monotonic())
                self._began_at = time.monotonic()
                await threads.keys.run(by_digest.refresh)


_lookups = _Lookups()


def is_ours(secret: str) -> bool:
    return ApiKey.hash(secret) in by_digest.get()


def secrets_in(headers: Mapping[str, str]) -> list[str]:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    given = (headers.get("x-api-key", ""), token if scheme.lower() == "bearer" else "")
    return [secret.strip() for secret in given if secret.strip()]


async def authenticate(headers: Mapping[str, str]) -> Key:
    secrets = secrets_in(headers)
    digests = [ApiKey.hash(secret) for secret in secrets]
    if not digests:
        raise Refusal(401, f"Send a gateway key as x-api-key, or as a bearer token. {_MAKE_ONE}")
    key = _find(digests)
    if key is None and any(secret.startswith(ApiKey.PREFIX) for secret in secrets):
        key = await _find_new(digests)
    if key is None:
        raise Refusal(401, f"This is not a ctxadmin gateway key. {_MAKE_ONE}")
    if key.is_revoked:
        raise Refusal(401, "This key has been revoked.")
    if key.scope != ApiKey.Scope.GATEWAY:
        raise Refusal(403, f"This key's scope is {key.scope}, not gateway. {_MAKE_ONE}")
    return key


async def _find_new(digests: list[str]) -> Key | None:
    """A key may be newer than the last reading, so only a fresh one can show that it is none of ours."""
    is_fresh = False
    if not by_digest.is_stale:
        with suppress(TimeoutError):
            await asyncio.wait_for(_lookups.read_again(), LOOKUP_SECONDS)
            is_fresh = not by_digest.is_stale
    key = _find(digests)
    if key is None and not is_fresh:
        message = "This key is new to the gateway, and the database could not be asked about it."
        raise Refusal(503, message, {"retry-after": "5"})
    return key


def _find(digests: list[str]) -> Key | None:
    """A client may send two keys, from two environment variables."""
    known = by_digest.get()
    found = [known[digest] for digest in digests if digest in known]
    return min(found, key=lambda key: (key.is_revoked, key.scope != ApiKey.Scope.GATEWAY), default=None)
