"""Leases on rows of background work.

A lease is short and is renewed, so a dead process's work is soon taken over, however long a live one takes.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime, timedelta
from functools import reduce
from operator import or_
from typing import Any, ClassVar, Self, TypeVar

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection, models, transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone


class Leased(models.Model):
    """Work that one worker does at a time. A subclass has a `state` field, and names two of its values."""

    WAITING: ClassVar[str]
    WORKING: ClassVar[str]

    attempts = models.PositiveIntegerField(default=0)
    due_at = models.DateTimeField(
        default=timezone.now, help_text="When a worker may take it. While one has it, when the lease ends."
    )

    class Meta:
        abstract = True

    @classmethod
    def due(cls) -> QuerySet[Self]:
        """The rows that wait for a worker, including those whose worker has died."""
        return cls._default_manager.filter(
            Q(state__in=[cls.WAITING, cls.WORKING]), due_at__lte=timezone.now()
        )


L = TypeVar("L", bound=Leased)


def expiry() -> datetime:
    """When a lease that is taken or renewed now ends."""
    return timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)


def take(due: QuerySet[L], **changes: Any) -> list[L]:
    """Lease these rows, apart from any that another worker is taking, and count the attempt."""
    with transaction.atomic():
        ids = [row.pk for row in due.select_for_update(skip_locked=True).only("pk")]
        taken = due.model._default_manager.filter(pk__in=ids)
        taken.update(state=due.model.WORKING, attempts=F("attempts") + 1, due_at=expiry(), **changes)
        return list(taken.order_by("pk"))


def held(rows: Sequence[L]) -> QuerySet[L]:
    """The rows that this attempt still has: not cancelled, and not taken over by a later attempt."""
    ids = defaultdict(list)
    for row in rows:
        ids[row.attempts].append(row.pk)
    same_attempt = reduce(or_, (Q(attempts=attempt, pk__in=pks) for attempt, pks in ids.items()))
    model = type(rows[0])
    return model._default_manager.filter(same_attempt, Q(state=model.WORKING))


def keeping(rows: Sequence[L], **changes: Any) -> AbstractContextManager[None]:
    """Renew the lease on these rows until the block is left."""
    return renewing(lambda: held(rows).update(due_at=expiry(), **changes))


@contextmanager
def renewing(renew: Callable[[], object]) -> Iterator[None]:
    """Call `renew` from a second thread, well before each lease ends, until the block is left."""
    finished = threading.Event()

    def keep_renewing() -> None:
        while not finished.wait(settings.LEASE_SECONDS / 3):
            with suppress(OperationalError, InterfaceError):
                renew()
            connection.close()

    threading.Thread(target=keep_renewing, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
