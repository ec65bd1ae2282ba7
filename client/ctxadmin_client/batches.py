"""Message Batches. Their usage comes only with the results, which name neither the user nor the request."""

import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from ctxadmin_client.attempt import Attempt
from ctxadmin_client.labels import Labels
from ctxadmin_client.outbox import Call
from ctxadmin_client.records import Json, make_call, user_in

MAX_REMEMBERED = 500_000


@dataclass
class BatchRequest:
    labels: Labels
    created_at: datetime
    model: str | None
    params: str | None
    """As JSON. None if there was no room for it."""
    is_recorded: bool = False


class Batches:
    """Remembers the batches that this process made, with up to `max_bytes` of their requests' text."""

    def __init__(self, max_bytes: int) -> None:
        self._room = max_bytes
        self._batches: dict[str, dict[str, BatchRequest]] = {}
        self._lock = threading.RLock()  # A collected response is recorded in any thread, at any point.

    def remember(self, attempt: Attempt) -> int:
        """Returns how many of the requests there was no room for."""
        batch_id = attempt.response().json()["id"]
        params = {each["custom_id"]: each["params"] for each in attempt.body["requests"]}
        # The block around a batch for several users cannot be the user of them all.
        is_shared = len({user_in(each) for each in params.values()} - {None}) > 1
        requests = {}
        with self._lock:
            self._forget_oldest(MAX_REMEMBERED - len(params))
            for custom_id, request in params.items():
                labels, user_id = attempt.labels, user_in(request)
                if user_id and (is_shared or labels.user_id is None) and user_id != labels.user_id:
                    labels = replace(labels, user_id=user_id, session_id=None)
                text = self._keep(json.dumps(request, default=str))
                requests[custom_id] = BatchRequest(labels, attempt.started_at, request.get("model"), text)
            self._batches[batch_id] = requests
        return sum(request.params is None for request in requests.values())

    def calls(self, batch_id: str, attempt: Attempt) -> Iterator[Call]:
        """A call for each result that `attempt` has read, and that is not recorded yet."""
        known = self._batches.get(batch_id, {})
        for result in _results(attempt.response().content):
            request = known.get(result["custom_id"]) or BatchRequest(
                attempt.labels, attempt.started_at, None, None
            )
            if request.is_recorded:
                continue
            params, request.is_recorded = self._take_params(request), True
            labels = request.labels if request.labels.user_id else attempt.labels.within(request.labels)
            fields = {"response": result, "key": f"{batch_id}:{result['custom_id']}", "model": request.model}
            yield make_call(labels, request.created_at, params, fields, attempt.secrets)

    def _keep(self, text: str) -> str | None:
        if len(text) > self._room:
            return None
        self._room -= len(text)
        return text

    def _take_params(self, request: BatchRequest) -> Json | None:
        with self._lock:
            text, request.params = request.params, None
            self._room += len(text or "")
        return json.loads(text) if text else None

    def _forget_oldest(self, limit: int) -> None:
        while self._batches and sum(map(len, self._batches.values())) > limit:
            forgotten = self._batches.pop(next(iter(self._batches)))
            self._room += sum(len(request.params or "") for request in forgotten.values())


def _results(body: bytes) -> Iterator[Json]:
    *lines, last = body.split(b"\n")
    yield from (json.loads(line) for line in lines if line.strip())
    try:
        result = json.loads(last)
    except ValueError:  # It is empty, or the bot stopped reading inside it.
        return
    yield result
