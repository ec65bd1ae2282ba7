"""Remove what deleted rows leave in a SQLite file. PostgreSQL's autovacuum sees to its own."""

import time
from pathlib import Path

from django.db import connection

from ctxkit import jobs
from ctxkit.models import Job

MERGE_PAGES = 500
REWRITE_UP_TO_BYTES = 200_000_000  # Writers wait while the file is rewritten.


def queue() -> None:
    # One that has already started may have passed over the newest deletion.
    waiting = Job.objects.filter(kind=scrub_later.kind, state=Job.State.QUEUED)
    if connection.vendor == "sqlite" and not waiting.exists():
        scrub_later.enqueue(time.time_ns())


@jobs.work("scrub")
def scrub_later(job: Job) -> None:
    if not scrub():
        raise jobs.Retry("A long read still holds the write-ahead log.")


def scrub() -> bool:
    """Whether it could finish."""
    if connection.vendor != "sqlite":
        return True
    _merge_search_index()
    with connection.cursor() as cursor:
        # `secure_delete` zeroes a deleted row, but not the copies left when it moved between pages.
        if Path(connection.settings_dict["NAME"]).stat().st_size <= REWRITE_UP_TO_BYTES:
            cursor.execute("VACUUM")
        is_busy, *_ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not is_busy


def _merge_search_index() -> None:
    """The index only marks an entry as deleted, until its segments are merged. This merges them in steps."""
    pages = -MERGE_PAGES  # Below zero, it starts a merge of every segment. Above, it carries on.
    with connection.cursor() as cursor:
        while True:
            before, started = connection.connection.total_changes, time.monotonic()
            cursor.execute(
                "INSERT INTO search_trigrams (search_trigrams, rank) VALUES ('merge', %s)", [pages]
            )
            if connection.connection.total_changes - before < 2:
                return
            pages = MERGE_PAGES
            time.sleep(time.monotonic() - started)  # SQLite's lock has no queue, so leave gaps for writers.
