"""The gateway's own answers, in the Messages API's error form."""

import json
from collections.abc import Mapping

_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    408: "timeout_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
}


class Refusal(Exception):
    """Raise it to answer the bot with this error. The message is shown to the bot's developer."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = dict(headers or {})

    @property
    def error(self) -> dict[str, str]:
        return {"type": _TYPES.get(self.status, "api_error"), "message": f"ctxadmin: {self}"}

    @property
    def body(self) -> bytes:
        return json.dumps({"type": "error", "error": self.error}).encode()
