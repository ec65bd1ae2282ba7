"""The body of `POST /calls`: from SDK objects to JSON, with no credentials and, if need be, no text."""

import base64
import json
import uuid
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from ctxadmin_client.labels import UNKNOWN_USER, Labels
from ctxadmin_client.outbox import Call

Json = dict[str, Any]

# Shorter than any real key. Replacing a placeholder such as "test" would mangle the conversation.
_SHORTEST_SECRET = 16
_SENDING_OPTIONS = (
    "extra_headers",
    "extra_query",
    "extra_body",
    "timeout",
    "api_key",
    "http_options",
    "httpOptions",
)
_SERVER_CREDENTIALS = ("authorization_token", "authorization", "headers")
_HTTP_DETAILS = ("sdk_http_response", "sdkHttpResponse")
_VECTORS = ("data", "embeddings")
_TEXT_FIELDS = {
    *("content", "message", "instructions", "tools", "input", "arguments", "summary", "encrypted_content"),
    *("result", "results", "logprobs", "parsed", "automaticFunctionCallingHistory", "groundingChunks"),
    *("groundingSupports", "searchEntryPoint"),
}


def make_call(
    labels: Labels, started_at: datetime, request: Json | None, fields: Json, secrets: Iterable[str] = ()
) -> Call:
    """`fields` has the response or the error, and anything else that is known."""
    asked = request or {}
    user_id = labels.user_id or user_in(asked) or UNKNOWN_USER
    is_batch_result = "custom_id" in (fields.get("response") or {})  # ctxadmin knows one when it comes again.
    record = {
        "key": None if is_batch_result else uuid.uuid4().hex,
        "user_id": user_id,
        "session_id": labels.session_id,
        "app": labels.app or "",
        "agent": labels.agent,
        "tags": labels.tags,
        "model": asked.get("model") or asked.get("modelId"),  # The short form has no request.
        "created_at": started_at.isoformat(),
        **{name: value for name, value in fields.items() if value is not None},
    }
    full = _encode({**record, "request": request and _without_credentials(request)}, secrets)
    if isinstance(record.get("response"), dict):
        record["response"] = _without_text(record["response"])
    return Call((user_id, labels.session_id), full, usage_only=_encode(record, secrets))


def user_in(request: Mapping[str, Any]) -> Any:
    metadata = request.get("metadata")
    return metadata.get("user_id") if isinstance(metadata, Mapping) else None


def from_sdk(value: object) -> Any:
    """JSON values from any SDK's objects or arguments."""
    return json.loads(json.dumps(value, default=_plain))


def response_from_sdk(response: object) -> Json:
    body = {name: value for name, value in from_sdk(response).items() if name not in _HTTP_DETAILS}
    if metadata := body.get("ResponseMetadata"):
        body["ResponseMetadata"] = {name: metadata.get(name) for name in ("RequestId", "HTTPStatusCode")}
    return {name: [] if name in _VECTORS else value for name, value in body.items()}


def error_from_sdk(error: object) -> Any:
    """The provider's error body, if the exception has it."""
    if not isinstance(error, BaseException):
        return from_sdk(error)
    bodies = (getattr(error, name, None) for name in ("body", "details", "response"))
    body = next((each for each in bodies if isinstance(each, dict)), None)
    status = getattr(error, "status_code", None)
    if body is None:
        return {"status": status, "type": type(error).__name__, "message": str(error)}
    return {"status": status, "body": response_from_sdk(body)}


def _plain(value: Any) -> Any:
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if callable(value):  # A Python function as a tool, or a class as the reply's schema.
        return getattr(value, "__name__", type(value).__name__)
    if hasattr(value, "model_dump"):
        return value.model_dump(by_alias=True, exclude_none=True, warnings=False)
    if isinstance(value, Mapping):
        return dict(value)
    return None if type(value).__name__ in ("Omit", "NotGiven") else str(value)


def _without_credentials(request: Json) -> Json:
    kept = _without({**request, **(request.get("extra_body") or {})}, _SENDING_OPTIONS)
    if isinstance(kept.get("config"), dict):  # Gemini's.
        kept["config"] = _without_credentials(kept["config"])
    for name in ("mcp_servers", "tools"):
        if isinstance(kept.get(name), list):
            kept[name] = [
                _without(each, _SERVER_CREDENTIALS) if isinstance(each, dict) else each for each in kept[name]
            ]
    return kept


def _without(fields: Json, names: tuple[str, ...]) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def _without_text(response: Json) -> Json:
    """All that the charge depends on stays."""
    match response:
        case {"custom_id": _, "result": {"message": dict(message)} as result}:
            return {**response, "result": {**result, "message": _without_text(message)}}
        case {"custom_id": _}:
            return response
        case {"content": list(blocks)}:
            return {**response, "content": [block for block in blocks if block.get("type") == "fallback"]}
    return dict(_pruned(response))


def _pruned(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _pruned(each) for name, each in value.items() if name not in _TEXT_FIELDS}
    return [_pruned(each) for each in value] if isinstance(value, list) else value


def _encode(record: Json, secrets: Iterable[str]) -> bytes:
    """No header is recorded, but a tool's output or a gateway's error can repeat the key."""
    text = json.dumps(record, separators=(",", ":"), default=_plain)
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[Anthropic key]")
    return text.encode()
