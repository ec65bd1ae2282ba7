"""Publishes Celery tasks from a background thread, so that no request waits for the broker.

A message only tells a worker to look in the database. Identical ones that have not left yet are merged, and
one that is lost is made up for by the next sweep.
"""

import atexit
import logging
import threading
from typing import NamedTuple

from celery import current_app

logger = logging.getLogger(__name__)

WAIT_AT_EXIT_SECONDS = 1


class Message(NamedTuple):
    task: str
    arguments: tuple[str, ...]
    queue: str


class Publisher:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._unsent: list[Message] = []
        self._thread: threading.Thread | None = None

    def publish(self, message: Message) -> None:
        with self._lock:
            if message not in self._unsent:
                self._unsent.append(message)
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._send_all, name="publisher", daemon=True)
                self._thread.start()

    def flush(self, seconds: float) -> None:
        """Wait at most this long for the unsent messages to leave."""
        if thread := self._thread:
            thread.join(seconds)

    def _send_all(self) -> None:
        while message := self._next():
            try:
                current_app.send_task(message.task, message.arguments, queue=message.queue, retry=False)
            except Exception as error:  # Each transport has errors of its own.
                logger.warning("The queue cannot be reached, so %s waits: %s", message.task, error)

    def _next(self) -> Message | None:
        with self._lock:
            if self._unsent:
                return self._unsent.pop(0)
            self._thread = None
            return None


publisher = Publisher()
atexit.register(lambda: publisher.flush(WAIT_AT_EXIT_SECONDS))
