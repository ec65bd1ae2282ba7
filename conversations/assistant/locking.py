"""One answer at a time in a conversation, across threads, processes and machines.

It is a lease on the conversation's row, because a lock would keep a transaction open while the model writes.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from django.utils import timezone

from conversations.models import Conversation
from ctxkit import leases, waiting
from ctxkit.errors import Refused

WAIT_SECONDS = 90
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.05, 2.0


class _Lease:
    def __init__(self, conversation: Conversation) -> None:
        self._row = Conversation.objects.filter(pk=conversation.pk)
        self._until: datetime | None = None
        self._changing = threading.Lock()

    def take(self) -> bool:
        # Read first, so that those who wait don't queue for SQLite's write lock.
        found = list(self._row.values_list("answering_until", flat=True))
        if not found:
            raise Refused("There is no such conversation.", status=404)
        if found[0] and found[0] > timezone.now():
            return False
        self._until = found[0]
        return self._move_to(leases.expiry())

    def renew(self) -> None:
        with self._changing:
            if self._until:
                self._move_to(leases.expiry())

    def release(self) -> None:
        with self._changing:
            self._move_to(None)

    def _move_to(self, until: datetime | None) -> bool:
        """Only if nobody else has changed it."""
        moved = bool(self._row.filter(answering_until=self._until).update(answering_until=until))
        if moved:
            self._until = until
        return moved


@contextmanager
def answer_lock(conversation: Conversation) -> Iterator[None]:
    """Wait for any answer in progress. Inside the block, `conversation` is as that answer left it."""
    lease = _Lease(conversation)
    deadline, pause = time.monotonic() + WAIT_SECONDS, FIRST_PAUSE_SECONDS
    while not lease.take():
        if time.monotonic() > deadline:
            raise Refused(
                f"An earlier message is still being answered after {WAIT_SECONDS} s. Send this one again.",
                status=409,
            )
        with waiting.idle():
            time.sleep(pause)
        pause = min(pause * 1.5, LONGEST_PAUSE_SECONDS)
    try:
        with leases.renewing(lease.renew):
            conversation.refresh_from_db()
            yield
    finally:
        lease.release()
