"""Remove what deleted rows leave in a SQLite file. PostgreSQL's autovacuum sees to its own."""

import time
from datetime import timedelta

from django.db import OperationalError, connection
from django.utils import timezone

from conversations.models import SearchEntry
from ctxkit import jobs, locks, slices, write_queue
from ctxkit.models import Job

MERGE_PAGES = 500
MERGE_STEP_SECONDS = 0.1
REWRITE_UP_TO_BYTES = 100_000_000  # Of pages in use. The last step of a rewrite cannot be interrupted.
WRITERS_WAIT_SECONDS = 0.3
CHECK_EVERY_INSTRUCTIONS = 2000
TRY_AGAIN_AFTER = timedelta(minutes=30)

_MERGE = "INSERT INTO search_trigrams (search_trigrams, rank) VALUES ('merge', %s)"
_BYTES_IN_USE = (
    "SELECT (page_count - freelist_count) * page_size "
    "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)


def queue(after: timedelta = timedelta(0)) -> None:
    if connection.vendor == "sqlite":
        # One that has already started may have passed over the newest deletion.
        waiting = Job.objects.filter(kind=scrub_later.kind, state=Job.State.QUEUED)
        if not waiting.exists():
            scrub_later.enqueue(time.time_ns())
        waiting.update(due_at=timezone.now() + after)


@jobs.work("scrub")
def scrub_later(job: Job) -> None:
    if not scrub():
        queue(TRY_AGAIN_AFTER)


def scrub() -> bool:
    """Whether it could finish. It gives up a step that would keep a live call waiting."""
    if connection.vendor != "sqlite":
        return True
    if _little_text_is_left():
        with connection.cursor() as cursor:
            cursor.execute("INSERT INTO search_trigrams (search_trigrams) VALUES ('rebuild')")
    else:
        _merge_search_index()
    return all([_rewrite_file(), _empty_write_ahead_log()])


def _little_text_is_left() -> bool:
    """A merge would then read all that was deleted before it wrote the page that ends a step."""
    weights = SearchEntry.objects.values_list(slices.weight(SearchEntry), flat=True)
    return sum(weights[: slices.MAX_WEIGHT // slices.ROW_WEIGHT + 1]) <= slices.MAX_WEIGHT


def _merge_search_index() -> None:
    """The index only marks an entry as deleted, until its segments are merged. This merges them in steps."""
    # A step is measured in pages written, and after a large deletion each of those takes much reading.
    pages, sign = 1, -1  # Below zero, it starts a merge of every segment. Above, it carries on.
    with connection.cursor() as cursor:
        while True:
            with locks.holding_installation():
                before, started = connection.connection.total_changes, time.monotonic()
                cursor.execute(_MERGE, [sign * pages])
                if connection.connection.total_changes - before < 2:
                    return
            is_quick = time.monotonic() - started < MERGE_STEP_SECONDS
            pages, sign = min(2 * pages, MERGE_PAGES) if is_quick else max(pages // 2, 1), 1
            locks.pause()


def _rewrite_file() -> bool:
    """`secure_delete` zeroes a deleted row, but not the copies left when it moved between pages."""
    with connection.cursor() as cursor:
        if cursor.execute(_BYTES_IN_USE).fetchone()[0] > REWRITE_UP_TO_BYTES:
            return True
    patience_ends = time.monotonic() + WRITERS_WAIT_SECONDS
    connection.connection.set_progress_handler(
        lambda: time.monotonic() > patience_ends and write_queue.has_waiters(), CHECK_EVERY_INSTRUCTIONS
    )
    try:
        with connection.cursor() as cursor:
            cursor.execute("VACUUM")
    except OperationalError:
        return False
    finally:
        connection.connection.set_progress_handler(None, 0)
        locks.pause()
    return True


def _empty_write_ahead_log() -> bool:
    """Truncating it keeps writers out while it waits for readers, so the copying is done beforehand."""
    with connection.cursor() as cursor:
        [timeout] = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute(f"PRAGMA busy_timeout = {round(WRITERS_WAIT_SECONDS * 1000)}")
        try:
            for _ in range(10):
                cursor.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
                is_busy, *_ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                if not is_busy:
                    return True
                locks.pause()
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {timeout}")
    return False
