"""The requests that the gateway forwards. No other is."""

import re
from enum import StrEnum


class Route(StrEnum):
    MESSAGE = "message"
    NEW_BATCH = "new_batch"
    BATCH_RESULTS = "batch_results"
    BATCH_STATUS = "batch_status"  # Its answer holds a `results_url`.
    UPLOAD = "upload"
    FREE = "free"

    @property
    def spends(self) -> bool:
        return self in (Route.MESSAGE, Route.NEW_BATCH)

    @property
    def is_recorded(self) -> bool:
        return self.spends or self is Route.BATCH_RESULTS


# An id cannot be `..`, and holds no slash, plain or encoded.
_ID = r"[A-Za-z0-9][\w.:@-]{0,254}"
_ROUTES = {
    "POST /v1/messages": Route.MESSAGE,
    "POST /v1/messages/count_tokens": Route.FREE,
    "POST /v1/messages/batches": Route.NEW_BATCH,
    f"GET /v1/messages/batches(/{_ID})?": Route.BATCH_STATUS,
    f"POST /v1/messages/batches/{_ID}/cancel": Route.BATCH_STATUS,
    f"GET /v1/messages/batches/{_ID}/results": Route.BATCH_RESULTS,
    f"DELETE /v1/messages/batches/{_ID}": Route.FREE,
    f"GET /v1/models(/{_ID})?": Route.FREE,
    "POST /v1/files": Route.UPLOAD,
    f"GET /v1/files(/{_ID}(/content)?)?": Route.FREE,
    f"DELETE /v1/files/{_ID}": Route.FREE,
}
_PATTERNS = [(re.compile(pattern, re.ASCII), route) for pattern, route in _ROUTES.items()]


def find(method: str, raw_path: str) -> Route | None:
    line = f"{method} {raw_path}"
    return next((route for pattern, route in _PATTERNS if pattern.fullmatch(line)), None)
