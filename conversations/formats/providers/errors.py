"""Each provider's error body, as a status, a type and a message."""

from typing import Any

from conversations.formats.providers.values import Json, as_object, given


def is_error_body(body: Any) -> bool:
    """Whether what came as a call's `response` is only an error."""
    if not isinstance(body, dict) or body.get("usage") or "output" in body:
        return False
    return bool(body.get("error") or body.get("Error")) or isinstance(_message(body), str)


def read(error: Any) -> Any:
    match error:
        case str():
            return {"message": error}
        case [dict(first)]:  # Gemini wraps a stream's error in a list.
            return read(first)
        case dict():
            return _read_object(error)
    return error


def _read_object(outer: Json) -> Json:
    fields = given(outer)
    for name in ("body", "error", "error", "Error"):  # A batch result wraps a whole error body.
        if isinstance(fields.get(name), dict):
            fields |= given(fields.pop(name))
    http_status = as_object(fields.get("ResponseMetadata")).get("HTTPStatusCode")
    code = (
        fields.get("code") if len(str(fields.get("code"))) == 3 else None
    )  # A longer one is no HTTP status.
    statuses = (outer.get("status"), fields.get("status_code"), fields.get("status"), code, http_status)
    kinds = map(fields.get, ("type", "Code", "__type", "status", "code"))
    return {
        "status": next((each for each in statuses if str(each).isdecimal()), None),
        "type": next((each for each in kinds if isinstance(each, str) and not each.isdecimal()), None),
        "message": _message(fields) or fields.get("error"),
    }


def _message(fields: Json) -> Any:
    return fields.get("message") or fields.get("Message")
