"""A bounded buffer of calls, and the thread that delivers them in order."""

import logging
import os
import random
import threading
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import httpx2

from ctxadmin_client.redaction import Redactor, without_content

logger = logging.getLogger("ctxadmin_client")

Session = tuple[str, str | None]

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 15.0
_UNAVAILABLE = (408, 429, 502, 503, 504)
_BAD_CONTENT = (400, 413, 422, 500)
_TRIES_AFTER_500 = 6


@dataclass
class Call:
    session: Session
    full: bytes | None
    usage_only: bytes  # Without what was said: a few hundred bytes that still make the charge.

    @property
    def size(self) -> int:
        return len(self.full or b"") + len(self.usage_only)


class Outbox:
    """When it is full, the oldest calls lose their text first, and are dropped only after that."""

    def __init__(
        self, connect: Callable[[], httpx2.Client], max_bytes: int, redactor: Redactor | None = None
    ) -> None:
        self._connect = connect
        self._redactor = redactor
        self._max_bytes = max_bytes
        self._reset()

    def _reset(self) -> None:
        self.dropped: Counter[str] = Counter()
        self.shortened: Counter[str] = Counter()
        self._warned: Counter[str] = Counter()
        self._pid = os.getpid()
        self._changed = threading.Condition()
        self._retry_now = threading.Event()
        self._sending: Call | None = None
        self._shortened_calls: deque[Call] = deque()
        self._full_calls: deque[Call] = deque()
        self._bytes = 0
        self._thread: threading.Thread | None = None
        self._closed = False

    def _lock(self) -> threading.Condition:
        # A forked child has no sending thread, and its parent will deliver what was waiting.
        if self._pid != os.getpid():
            self._reset()
        return self._changed

    def put(self, call: Call) -> None:
        with self._lock():
            if self._closed:
                self.count_drop("the client was closed")
                return
            self._full_calls.append(call)
            self._bytes += call.size
            self._make_room()
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="ctxadmin-client", daemon=True)
                self._thread.start()
            self._changed.notify_all()

    def flush(self, timeout: float, session: Session | None = None) -> bool:
        """Wait until no call, or none of `session`, is left to send. False if the time ran out."""
        with self._lock():
            if self._is_waiting(session):
                self._retry_now.set()
            return self._changed.wait_for(lambda: not self._is_waiting(session), timeout)

    def close(self, timeout: float) -> None:
        self.flush(timeout)
        with self._lock():
            if self._closed:
                return
            self._closed = True
            if unsent := len(self._waiting()):
                self.dropped["ctxadmin had not answered when the client closed"] += unsent
            self._shortened_calls.clear()
            self._full_calls.clear()
            self._sending = None
            self._retry_now.set()
            self._changed.notify_all()
        for reason, count in self.dropped.items():
            logger.warning("In all, %d call(s) were not recorded because %s.", count, reason)
        for reason, count in self.shortened.items():
            logger.warning("In all, %d call(s) were recorded without their text because %s.", count, reason)

    def count_drop(self, reason: str, detail: str = "") -> None:
        self._count(self.dropped, "were not recorded", reason, detail)

    def count_shortening(self, reason: str, detail: str = "") -> None:
        self._count(self.shortened, "lost their text, but not their cost,", reason, detail)

    def _count(self, counts: Counter[str], outcome: str, reason: str, detail: str) -> None:
        with self._lock():
            counts[reason] += 1
            count = counts[reason]
        if str(count).rstrip("0") == "1":  # The 1st, 10th, 100th…, so that an outage can't flood the log.
            logger.warning("%d call(s) %s because %s. %s", count, outcome, reason, detail)

    def _waiting(self) -> list[Call]:
        return list(chain([self._sending] if self._sending else [], self._shortened_calls, self._full_calls))

    def _is_waiting(self, session: Session | None) -> bool:
        if session is None:
            return bool(self._sending or self._shortened_calls or self._full_calls)
        return any(call.session == session for call in self._waiting())

    def _make_room(self) -> None:
        while self._bytes > self._max_bytes and self._full_calls:
            call = self._full_calls.popleft()
            self._bytes -= len(call.full or b"")
            call.full = None
            self._shortened_calls.append(call)
            self.count_shortening("the buffer was full")
        while self._bytes > self._max_bytes:
            self._bytes -= self._shortened_calls.popleft().size
            self.count_drop("the buffer was full")

    def _run(self) -> None:
        with self._connect() as http:
            while call := self._take():
                if ready := self._redacted(call):
                    self._deliver(http, ready)

    def _redacted(self, call: Call) -> Call | None:
        """It runs in the sending thread, so a slow function does not delay the bot."""
        if self._redactor is None:
            return call
        redacted = None
        try:
            redacted = Call(call.session, None, without_content(call.usage_only))
            redacted.full = call.full and self._redactor.call(call.full)
        except Exception as error:
            count = self.count_shortening if redacted else self.count_drop
            count("redacting it failed", type(error).__name__)  # Its message may quote the text.
        return redacted

    def _take(self) -> Call | None:
        with self._changed:
            self._sending = None
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._shortened_calls or self._full_calls or self._closed)
            if not self._closed:
                self._sending = (self._shortened_calls or self._full_calls).popleft()
                self._bytes -= self._sending.size
            return self._sending

    def _deliver(self, http: httpx2.Client, call: Call) -> None:
        answer = self._post(http, call.full or call.usage_only)
        if answer is not None and answer.status_code in _BAD_CONTENT and call.full:
            refusal, answer = answer, self._post(http, call.usage_only)
            if answer is not None and answer.is_success:
                self.count_shortening(f"ctxadmin answered {refusal.status_code}", refusal.text[:300])
        if answer is not None and not answer.is_success:
            self.count_drop(f"ctxadmin answered {answer.status_code}", answer.text[:300])
        elif answer is not None:
            self._log_warnings(answer)

    def _log_warnings(self, answer: httpx2.Response) -> None:
        with suppress(ValueError, AttributeError):
            if warnings := answer.json().get("warnings"):
                self._count(self._warned, "lost something", "ctxadmin could not keep it", " ".join(warnings))

    def _post(self, http: httpx2.Client, body: bytes) -> httpx2.Response | None:
        """Wait out an outage, however long. A 500 gets only a few tries, since this call may be its cause."""
        pause, server_errors = FIRST_PAUSE, 0
        while not self._closed:
            try:
                answer = http.post("calls", content=body, headers={"Content-Type": "application/json"})
            except httpx2.HTTPError as error:
                reason = repr(error)
            else:
                server_errors += answer.status_code == 500
                if answer.status_code not in (*_UNAVAILABLE, 500) or server_errors == _TRIES_AFTER_500:
                    return answer
                reason = f"It answered {answer.status_code}"
            if pause == FIRST_PAUSE:
                logger.warning("ctxadmin is unavailable, so calls are kept until it is back. %s.", reason)
            self._retry_now.wait(pause * random.uniform(0.5, 1))
            self._retry_now.clear()
            pause = min(pause * 2, LONGEST_PAUSE)
        return None
