"""Counts are gathered in memory, and a thread writes them every few seconds. No request waits for that."""

import atexit
import logging
import re
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection, transaction
from django.utils import timezone

from conversations.arrivals.kinds import Kind
from conversations.formats.otlp.receipts import MAX_NAMES
from conversations.models import Arrival
from ctxkit import inputs, upserts

logger = logging.getLogger(__name__)

MAX_WAITING = 10_000  # Counters, which pile up only while the database is down.

# A sender may build an attribute's name from an address or a number, which would be content.
_PLAIN_NAME = re.compile(r"(?!.*\d{4})[A-Za-z_][A-Za-z0-9_.-]{0,79}")
_COLUMNS = ["app", "hour", "route", "kind", "count", "last_at", "names"]
_TABLE = Arrival._meta.db_table
_ADD = (
    f"(app, hour, route, kind) DO UPDATE SET count = {_TABLE}.count + excluded.count, "
    f"last_at = excluded.last_at, names = COALESCE(NULLIF(excluded.names, ''), {_TABLE}.names)"
)

Key = tuple[str, int, str, str]


def hour_of(moment: datetime) -> int:
    return int(moment.timestamp() // 3600)


@dataclass
class _Counter:
    last_at: datetime
    count: int = 0
    names: set[str] = field(default_factory=set)


class Tally:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[Key, _Counter] = {}
        self._writer: threading.Thread | None = None

    def add(self, app: str, route: str, counts: dict[Kind, int], names: Iterable[str] = ()) -> None:
        now = timezone.now()
        app, plain = app[: inputs.MAX_ID_LENGTH], list(filter(_PLAIN_NAME.fullmatch, names))
        with self._lock:
            for kind, count in counts.items():
                if count:
                    self._add((app, hour_of(now), route, kind), count, now, plain)
            # It starts here, and not on import, since a thread does not survive a server's fork.
            if settings.ARRIVALS_WRITE_SECONDS and not (self._writer and self._writer.is_alive()):
                self._writer = threading.Thread(target=self._keep_writing, name="arrivals", daemon=True)
                self._writer.start()
                atexit.register(self.write)

    def take(self) -> dict[Key, _Counter]:
        with self._lock:
            taken, self._waiting = self._waiting, {}
        return taken

    def write(self) -> None:
        """In a transaction of its own, with the rows in one order, so that two processes cannot deadlock."""
        if not (taken := self.take()):
            return
        rows = [
            (
                *key,
                each.count,
                str(connection.ops.adapt_datetimefield_value(each.last_at)),
                " ".join(each.names),
            )
            for key, each in sorted(taken.items())
        ]
        try:
            with transaction.atomic():
                upserts.run([upserts.Upsert(Arrival, _COLUMNS, rows, _ADD)])
        except DatabaseError as error:
            logger.warning("The counts of what arrived will be written later: %s", error)
            with self._lock:
                for key, each in taken.items():
                    self._add(key, each.count, each.last_at, each.names)

    def _add(self, key: Key, count: int, at: datetime, names: Iterable[str]) -> None:
        if key in self._waiting or len(self._waiting) < MAX_WAITING:
            counter = self._waiting.setdefault(key, _Counter(at))
            counter.count, counter.last_at = counter.count + count, max(counter.last_at, at)
            counter.names.update(islice(names, MAX_NAMES - len(counter.names)))

    def _keep_writing(self) -> None:
        while True:
            time.sleep(settings.ARRIVALS_WRITE_SECONDS)
            self.write()
            connection.close_if_unusable_or_obsolete()


tally = Tally()
