"""Message Batches: one of a batch's requests, and one line of its results."""

from conversations.formats.providers.values import Json, as_object

PROVIDER = "anthropic"

_NOT_RUN = {
    "canceled": "The batch was canceled before this request ran.",
    "expired": "The batch expired before this request ran.",
}


def is_request(request: Json) -> bool:
    return "custom_id" in request and isinstance(request.get("params"), dict)


def is_response(response: Json) -> bool:
    return "custom_id" in response and isinstance(response.get("result"), dict)


def read_request(request: Json) -> Json:
    return {"request": request["params"]}


def read_response(response: Json) -> Json:
    result = response["result"]
    kind = str(result.get("type"))
    if kind == "succeeded":
        message = as_object(result.get("message"))
        usage = {**as_object(message.get("usage")), "service_tier": "batch"}
        return {"response": {**message, "usage": usage}}
    error = as_object(result.get("error"))
    return {
        "response": None,
        "error": error or {"type": kind, "message": _NOT_RUN.get(kind)},
        # A failure has no response id to tell a repeat by.
        "key": f"batch:{response['custom_id']!s:.100}:{error.get('request_id') or kind!s:.100}",
    }
