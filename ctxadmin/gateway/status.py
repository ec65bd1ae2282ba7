"""Gateways write the state of their spool to the database, and the status page and the overview read it."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import close_old_connections, transaction
from django.http import HttpRequest
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone

from ctxadmin.gateway import faults, spool
from ctxadmin.gateway.faults import Fault
from ctxadmin.models import GatewaySpool
from ctxadmin.models.gateway import REPORT_INTERVAL
from ctxkit.attention import AttentionItem

LOOK_SECONDS = 2
BEHIND_AFTER = timedelta(minutes=1)
STOPPED_AFTER = timedelta(minutes=10)  # An empty spool is then no longer shown.
FAULTS_KEPT = timedelta(days=14)
FAULTS_URGENT = timedelta(days=1)


@dataclass(frozen=True)
class Problem:
    title: str
    cause: str
    last_at: datetime | None = None


def report(contents: spool.Contents | None = None) -> None:
    """Add this process's faults to its spool's row. Only a relay gives `contents`, and so counts as alive."""
    counts, now = faults.pending(), timezone.now()
    if not (counts or contents):
        return
    name = f"{socket.gethostname()}:{settings.GATEWAY_DIR}"[:255]
    with transaction.atomic():
        rows = GatewaySpool.objects.select_for_update()
        row = rows.get_or_create(name=name, defaults={"seen_at": now})[0]
        recent = _recent_faults(row)
        for fault, calls in counts.items():
            row.faults[fault] = [calls + (recent[fault][0] if fault in recent else 0), now.isoformat()]
        if contents:
            row.seen_at, row.limit, row.size = now, settings.GATEWAY_SPOOL_BYTES, contents.size
            row.in_flight, row.waiting, row.bad = contents.in_flight, contents.waiting, contents.bad
            row.oldest_at = datetime.fromtimestamp(contents.oldest, UTC) if contents.oldest else None
        row.save()
    faults.reported(counts)


def keep_reporting(measured: Callable[[], spool.Contents]) -> None:
    def work() -> None:
        last, due = None, 0.0
        while True:
            contents = measured()
            if contents != last or faults.pending() or time.monotonic() > due:
                with suppress(DatabaseError):
                    report(contents)
                    last, due = contents, time.monotonic() + REPORT_INTERVAL.total_seconds()
                close_old_connections()
            time.sleep(LOOK_SECONDS)

    threading.Thread(target=work, name="status", daemon=True).start()


def spools() -> list[tuple[GatewaySpool, list[Problem]]]:
    found = [(row, list(_problems(row))) for row in GatewaySpool.objects.order_by("name")]
    return [each for each in found if each[1] or timezone.now() - each[0].seen_at < STOPPED_AFTER]


def attention(request: HttpRequest) -> Iterator[AttentionItem]:
    for _, problems in spools():
        for problem in problems:
            if problem.last_at is None or timezone.now() - problem.last_at < FAULTS_URGENT:
                url = f"{reverse('status')}#gateway"
                yield AttentionItem(problem.title, problem.cause, "See the gateway's status", url, "bad")


def delete_stopped() -> None:
    GatewaySpool.objects.filter(seen_at__lt=timezone.now() - FAULTS_KEPT).delete()


def _problems(row: GatewaySpool) -> Iterator[Problem]:
    if not row.is_alive and (left := row.waiting + row.in_flight):
        cure = "Any that it did not record wait in its data folder, until `ctxadmin serve` runs there again."
        yield Problem(f"A gateway stopped with {_calls(left)} in its spool", cure)
    elif row.oldest_at and row.seen_at - row.oldest_at > BEHIND_AFTER:
        cause = "Spend is too low until they are recorded. The gateway's log has the cause."
        yield Problem(f"The gateway is {_calls(row.waiting)} behind in recording", cause)
    if row.bad:
        cure = "Spend may be too low. The log has the cause, and `ctxadmin spool` lists them and tries again."
        yield Problem(f"The gateway could not record {_calls(row.bad)}", cure)
    for fault, (calls, last_at) in _recent_faults(row).items():
        what, why = faults.WORDS[fault]
        yield Problem(f"{_calls(calls)} through the gateway {what}", why, last_at)


def _recent_faults(row: GatewaySpool) -> dict[Fault, tuple[int, datetime]]:
    dated = {Fault(name): (calls, datetime.fromisoformat(at)) for name, (calls, at) in row.faults.items()}
    return {fault: each for fault, each in dated.items() if timezone.now() - each[1] < FAULTS_KEPT}


def _calls(number: int) -> str:
    return f"{number:,} call{pluralize(number)}"
