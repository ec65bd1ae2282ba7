"""From a spool entry to the call that the writer takes."""

from dataclasses import asdict

from conversations.formats.records import CallIn
from ctxadmin.gateway import modes, replies
from ctxadmin.gateway.calls import Json, parse
from ctxadmin.gateway.entries import Entry
from ctxkit.inputs import MAX_ID_LENGTH

_STOPPED = {
    "type": "gateway_stopped",
    "message": "The gateway stopped before the reply was whole. More may have been billed than is known.",
}
_UNREADABLE = {"type": "unreadable_reply", "message": "The reply held no usage, so its cost is unknown."}
_CREDENTIALS = ("authorization_token", "authorization", "headers")


def fields_of(entry: Entry) -> Json:
    """The fields of a message's `CallIn`."""
    reply = replies.read(entry.status, entry.content_type, entry.content_encoding, entry.response)
    error = reply.error
    if not error and (reply.message is None or reply.is_partial):
        error = _STOPPED if entry.latency_ms is None else entry.error
    request = without_credentials(parse(entry.request))
    fields = {
        **asdict(entry.labels),
        "key": f"gateway:{entry.id}",
        "created_at": entry.created_at,
        "model": entry.model[:MAX_ID_LENGTH],
        "request": request | {"model": entry.model} if request else None,
        "response": reply.message,
        "partial": reply.is_partial,
        "error": error or (None if reply.message else _UNREADABLE),
        "latency_ms": entry.latency_ms,
        "first_token_ms": entry.first_token_ms,
    }
    return modes.to_record(entry, fields)


def validated(fields: Json) -> CallIn:
    call = CallIn.model_validate(fields)
    call.warnings += fields.get("warnings", [])
    return call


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
