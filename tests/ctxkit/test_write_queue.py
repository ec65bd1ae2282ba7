"""Who gets SQLite's write lock next. These count turns, and time nothing."""

import fcntl
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from django.db import connection, transaction

from ctxkit import locks, write_queue
from ctxkit.models import Job
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL queues its own waiters"),
]


def note(kind):
    Job.objects.create(kind=kind, subject=str(time.monotonic_ns()))


def order():
    return list(Job.objects.order_by("pk").values_list("kind", flat=True))


def locked_write(kind):
    with locks.holding_users([kind]):
        note(kind)
    connection.close()


def plain_transaction(kind):
    with transaction.atomic():
        note(kind)
    connection.close()


def is_locked(name):
    with Path(f"{connection.settings_dict['NAME']}-{name}.lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_threads_write_in_the_order_in_which_they_came():
    with ThreadPoolExecutor(5) as pool:
        with locks.holding_users(["first"]):
            for number in range(5):
                pool.submit(locked_write, str(number))
                wait_until(lambda number=number: len(write_queue._transactions._queue) == number + 2)
        locked_write("again")
    assert order() == [*map(str, range(5)), "again"]


def write_from_threads(write, count, may_start):
    may_start.wait()
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(write, ["live"] * count))


@pytest.mark.parametrize(("write", "count"), [(locked_write, 2), (plain_transaction, 2), (note, 1)])
def test_writers_of_another_process_go_before_the_next_slice_of_long_work(monkeypatch, write, count):
    monkeypatch.setattr(locks, "MAX_PAUSE_SECONDS", 30)
    monkeypatch.setattr(locks._thread, "resumed_at", 0)
    connection.close()
    forking = multiprocessing.get_context("fork")
    may_start = forking.Event()
    other = forking.Process(target=write_from_threads, args=(write, count, may_start))
    other.start()
    with locks.holding_users(["import"]):
        note("slice")
        may_start.set()
        wait_until(lambda: is_locked("next") and (count == 1 or is_locked("waiting")))
    locks.pause()
    locked_write("slice")
    other.join()
    assert order() == ["slice", *["live"] * count, "slice"]
