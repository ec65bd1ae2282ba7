"""From a spool entry to the call that the writer takes."""

from dataclasses import asdict
from typing import Any

from conversations.formats.records import CallIn
from ctxadmin.gateway import mode_notes, replies
from ctxadmin.gateway.calls import Json, parse, without_credentials
from ctxadmin.gateway.entries import Entry
from ctxkit.inputs import MAX_ID_LENGTH

STOPPED = {
    "type": "gateway_stopped",
    "message": "The gateway stopped before the reply was whole. More may have been billed than is known.",
}
UNREADABLE = {"type": "unreadable_reply", "message": "The reply held no usage, so its cost is unknown."}


def fields_of(entry: Entry) -> Json:
    """The fields of a message's `CallIn`."""
    is_cut_short = entry.latency_ms is None
    reply = replies.read(entry.status, entry.content_type, entry.response)
    error = reply.error
    if not error and (reply.message is None or reply.is_partial):
        error = STOPPED if is_cut_short else entry.error
    request = without_credentials(parse(entry.request))
    fields = {
        **asdict(entry.labels),
        "key": f"gateway:{entry.id}",
        "provider_request_id": entry.request_id[:MAX_ID_LENGTH],
        "created_at": entry.created_at,
        "model": entry.model[:MAX_ID_LENGTH],
        "request": request or None,
        "response": reply.message,
        "partial": reply.is_partial,
        "error": error or (None if reply.message else UNREADABLE),
        "latency_ms": entry.latency_ms,
        "first_token_ms": entry.first_token_ms,
    }
    return mode_notes.with_note(entry, fields)


def validated(fields: Json) -> CallIn:
    call = CallIn.model_validate(fields)
    call.warnings += fields.get("warnings", [])
    return call


def without_text(fields: Json) -> Json:
    """All that the charge depends on stays."""
    response: Any = fields.get("response")
    match response:
        case {"custom_id": _, "result": {"message": dict(message)} as result}:
            response = {**response, "result": {**result, "message": _without_content(message)}}
        case {"usage": _}:
            response = _without_content(response)
    return fields | {"request": None, "response": response, "gateway": None}


def _without_content(message: Json) -> Json:
    blocks = message["content"] if isinstance(message.get("content"), list) else []
    fallbacks = [each for each in blocks if isinstance(each, dict) and each.get("type") == "fallback"]
    return message | {"content": fallbacks}
