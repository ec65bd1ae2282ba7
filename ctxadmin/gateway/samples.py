"""Calls that give the word `sample` for a key. The demo's stand-in answers them, and answers no others."""

from dataclasses import replace
from functools import cache
from ipaddress import ip_address

from ctxadmin.demo import loading
from ctxadmin.demo.stand_in import StandIn
from ctxadmin.gateway import keys, snapshot
from ctxadmin.gateway.calls import Upstream
from ctxadmin.gateway.errors import Refusal
from ctxadmin.gateway.keys import Key
from ctxadmin.gateway.labels import Labels
from ctxadmin.gateway.routes import Route
from ctxadmin.server.protocol import Scope
from ctxkit.inputs import MAX_ID_LENGTH

KEY = Key(id=0, name=loading.GATEWAY_APP)

_FROM_A_PROXY = ("forwarded", "x-forwarded-for", "x-real-ip", "via")

_is_demo = snapshot.Part(loading.is_present)


def key_for(scope: Scope, headers: dict[str, str], route: Route) -> Key | None:
    """None for any other call. The word is no secret, so only the gateway's own machine may use it."""
    if set(keys.secrets_in(headers)) != {loading.GATEWAY_KEY}:
        return None
    if not _is_demo.get():
        raise Refusal(401, "The key `sample` works only while the sample data is loaded.")
    if not ip_address(scope["client"][0]).is_loopback or headers.keys() & _FROM_A_PROXY:
        raise Refusal(401, "The key `sample` works only on the machine where the gateway runs.")
    if route is not Route.MESSAGE:
        raise Refusal(404, "The key `sample` is for POST /v1/messages alone.")
    return KEY


def labels_for(key: Key, labels: Labels) -> Labels:
    """A sample call joins no real app, user or tag, and so no real conversation or budget."""
    if key is not KEY:
        return labels
    prefix = loading.GATEWAY_USER_PREFIX
    user_id = f"{prefix}{labels.user_id.removeprefix(prefix)}"[:MAX_ID_LENGTH]
    return replace(labels, user_id=user_id, app=KEY.name, tags={})


@cache
def upstream() -> Upstream:
    return Upstream(StandIn().url, "the-stand-in-takes-no-key", is_sample=True)
