"""A bot's connection to one ctxadmin installation."""

import asyncio
import atexit
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from urllib.parse import quote, urlencode

import httpx2

from ctxadmin_client.labels import Labels, Tags
from ctxadmin_client.outbox import Outbox
from ctxadmin_client.recorder import Recorder
from ctxadmin_client.records import from_sdk
from ctxadmin_client.redaction import Redact, Redactor

Content = str | Iterable[Mapping[str, Any]]


class CtxadminError(Exception):
    """A request to ctxadmin failed. `status` is None if ctxadmin gave no answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Budget:
    allowed: bool
    over_limit: bool
    spent_today_usd: Decimal
    daily_usd: Decimal | None


class Ctxadmin:
    """Make one for the process. `url` and `key` default to CTXADMIN_URL and CTXADMIN_KEY.

    `redact` is given each text before it is sent, and returns what may be sent in its place.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        app: str | None = None,
        agent: str | None = None,
        tags: Tags | None = None,
        redact: Redact | None = None,
        timeout: float = 5,
        buffer_bytes: int = 64_000_000,
    ) -> None:
        self._url = (url or os.environ.get("CTXADMIN_URL", "")).strip().rstrip("/").removesuffix("/api/v1")
        self._key = (key or os.environ.get("CTXADMIN_KEY", "")).strip()
        if not self._url.startswith(("http://", "https://")):
            raise ValueError("Pass url or set CTXADMIN_URL, as in http://127.0.0.1:8000.")
        if not self._key or self._key.startswith("sk-ant-"):
            raise ValueError("Pass key or set CTXADMIN_KEY: a ctxadmin key, not the Anthropic one.")
        self._app = app
        self._timeout = timeout
        self._http = self._connect(timeout)
        self._redactor = None if redact is None else Redactor(redact)
        self._outbox = Outbox(lambda: self._connect(timeout=60), buffer_bytes, self._redactor)
        self.recorder = Recorder(self._outbox, Labels.of(app=app, agent=agent, tags=tags), buffer_bytes)
        atexit.register(self.close)

    def __enter__(self) -> "Ctxadmin":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def dropped(self) -> dict[str, int]:
        """How many calls were not recorded, by reason."""
        return dict(self._outbox.dropped)

    @property
    def shortened(self) -> dict[str, int]:
        """How many calls lost their text but not their cost, by reason."""
        return dict(self._outbox.shortened)

    def record(
        self,
        response: object = None,
        *,
        request: Mapping[str, Any] | None = None,
        error: object = None,
        model: str | None = None,
        latency_ms: float | None = None,
        first_token_ms: float | None = None,
        user_id: object = None,
        session_id: object = None,
        agent: str | None = None,
        tags: Tags | None = None,
    ) -> None:
        """Record a call that the middleware did not see, such as another provider's.

        `request` is the SDK method's arguments, `response` what it returned, and `error` what it raised.
        """
        labels = Labels.of(user_id, session_id, agent=agent, tags=tags)
        known = {"model": model, "latency_ms": latency_ms, "first_token_ms": first_token_ms}
        self.recorder.record(labels, request, response, error, known)

    def context(
        self,
        user_id: object,
        session_id: object,
        message: Content | None = None,
        *,
        system: str | None = None,
        model: str | None = None,
        tools: Iterable[Mapping[str, Any]] | None = None,
        tags: Tags | None = None,
        **settings: Any,
    ) -> dict[str, Any]:
        """Arguments for `messages.create`: this session's history, as its policy cuts it, then `message`."""
        session = (str(user_id), str(session_id))
        if not self._outbox.flush(self._timeout, session):
            raise CtxadminError(
                "The context would lack this session's last call, which is not delivered yet."
            )
        wanted = {
            "user_id": session[0],
            "session_id": session[1],
            "app": self._app,
            "system_prompt": self._redacted(system),
            "model": model,
            "tools": None if tools is None else self._redacted(list(tools)),
            "tags": self._tags(tags) or None,
        }
        content = self._redacted(message if message is None or isinstance(message, str) else list(message))
        conversation = self._request("POST", "conversations", _given(wanted))
        path = f"conversations/{conversation['id']}/context"
        return dict(self._request("POST", path, _given({"message": content, **settings}))["request"])

    async def acontext(
        self, user_id: object, session_id: object, message: Content | None = None, **options: Any
    ) -> dict[str, Any]:
        return await asyncio.to_thread(self.context, user_id, session_id, message, **options)

    def budget(self, user_id: object, *, tags: Tags | None = None) -> Budget:
        """The user's standing, under the budgets of these tags too."""
        query = urlencode([("tag", f"{key}:{value}") for key, value in self._tags(tags).items()])
        # A dot is escaped too, or a user named ".." would be a step up the path.
        segment = quote(str(user_id), safe="").replace(".", "%2E")
        found = self._request("GET", f"users/{segment}/budget?{query}".removesuffix("?"))
        limit = None if found["daily_usd"] is None else Decimal(found["daily_usd"])
        return Budget(found["allowed"], found["over_limit"], Decimal(found["spent_today_usd"]), limit)

    async def abudget(self, user_id: object, *, tags: Tags | None = None) -> Budget:
        return await asyncio.to_thread(self.budget, user_id, tags=tags)

    def feedback(
        self,
        user_id: object,
        session_id: object,
        score: float,
        *,
        name: str | None = None,
        comment: str | None = None,
        response_id: str | None = None,
    ) -> None:
        """Score a reply from 0, the worst, to 1. Without `response_id`, it is the session's latest."""
        session = (str(user_id), str(session_id))
        if not self._outbox.flush(self._timeout, session) and response_id is None:
            raise CtxadminError("The score would miss this session's last call, which is not delivered yet.")
        given = {"score": score, "name": name, "comment": self._redacted(comment), "response_id": response_id}
        wanted = {"user_id": session[0], "session_id": session[1], "app": self._app}
        conversation = self._request("POST", "conversations", _given(wanted))
        self._request("POST", f"conversations/{conversation['id']}/feedback", _given(given))

    async def afeedback(self, user_id: object, session_id: object, score: float, **options: Any) -> None:
        await asyncio.to_thread(self.feedback, user_id, session_id, score, **options)

    def flush(self, timeout: float | None = None) -> bool:
        """Wait for the recorded calls to be delivered. False if the time ran out; they are still kept."""
        return self._outbox.flush(self._timeout if timeout is None else timeout)

    def close(self) -> None:
        """Flush, stop, and log what was dropped. This happens by itself at exit."""
        atexit.unregister(self.close)
        self.recorder.finish_open_calls()
        self._outbox.close(self._timeout)
        self._http.close()

    def _redacted(self, content: Any) -> Any:
        try:
            return self._redactor.content(from_sdk(content)) if self._redactor else content
        except Exception as error:
            raise CtxadminError(f"Nothing was sent, because redact raised {type(error).__name__}.") from error

    def _tags(self, tags: Tags | None) -> dict[str, str]:
        """Those that a call would have here, as ctxadmin stores them."""
        given = self.recorder.labels(Labels.of(tags=tags)).tags.items()
        return {
            key: str(value).lower() if isinstance(value, bool) else str(value)
            for key, value in given
            if value is not None
        }

    def _connect(self, timeout: float) -> httpx2.Client:
        headers = {"Authorization": f"Bearer {self._key}"}
        return httpx2.Client(base_url=f"{self._url}/api/v1/", headers=headers, timeout=timeout)

    def _request(self, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        try:
            answer = self._http.request(method, path, json=body)
            if answer.is_success:
                return answer.json()
        except (httpx2.HTTPError, ValueError) as error:
            raise CtxadminError(f"No usable answer from {self._url}: {error!r}") from error
        raise CtxadminError(
            f"ctxadmin answered {answer.status_code}: {answer.text[:300]}", answer.status_code
        )


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
