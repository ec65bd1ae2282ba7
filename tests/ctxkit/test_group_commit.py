"""Writers that wait together. The test holds the write lock until they have all come."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

from ctxkit import locks
from ctxkit.group_commit import GroupCommit
from ctxkit.models import Job
from ctxkit.write_queue import LockTimeout
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL's writers run side by side"),
]


class Writer:
    def __init__(self, max_size=100):
        self.groups, self.after_commit = [], lambda: None
        self.commit = GroupCommit(self.write, max_size)

    def write(self, kinds):
        self.groups.append(list(kinds))
        with locks.holding_users(kinds):
            transaction.on_commit(self.after_commit)
            for kind in kinds:
                Job.objects.create(kind=kind)
                if kind == "bad":
                    raise ValueError(kind)
        return [kind.upper() for kind in kinds]

    def run(self, kind):
        try:
            return self.commit.run(kind, len(kind))
        finally:
            connection.close()

    def queue(self, pool, *kinds):
        futures = []
        for kind in kinds:
            futures.append(pool.submit(self.run, kind))
            wait_until(lambda kind=kind: kind in self.commit._newest.items)
        return futures


def stored():
    return sorted(Job.objects.values_list("kind", flat=True))


@pytest.fixture
def pool():
    with ThreadPoolExecutor(4) as pool:
        yield pool


def test_those_who_wait_share_a_write_and_each_gets_its_own_result(pool):
    writer = Writer()
    with locks.holding_users(["other"]):
        futures = writer.queue(pool, "a", "b", "c")
    assert [each.result() for each in futures] == ["A", "B", "C"]
    assert writer.run("d") == "D"
    assert (writer.groups, stored()) == ([["a", "b", "c"], ["d"]], ["a", "b", "c", "d"])


def test_a_full_group_takes_no_more(pool):
    writer = Writer(max_size=4)
    with locks.holding_users(["other"]):
        futures = writer.queue(pool, "aa", "bb", "cc")
    assert [each.result() for each in futures] == ["AA", "BB", "CC"]
    assert sorted(writer.groups) == [["aa", "bb"], ["cc"]]


def test_a_bad_item_fails_alone_and_the_others_are_stored_once(pool):
    with locks.holding_users(["other"]):
        first, bad, last = Writer().queue(pool, "a", "bad", "c")
    assert (first.result(), type(bad.exception()), last.result()) == ("A", ValueError, "C")
    assert stored() == ["a", "c"]


def test_a_wait_that_times_out_ends_for_all_and_is_not_begun_again(pool, settings):
    writer, settings.LOCK_TIMEOUT_SECONDS = Writer(), 2
    with locks.holding_users(["other"]):
        futures = writer.queue(pool, "a", "b")
        assert [type(each.exception()) for each in futures] == [LockTimeout] * 2
    assert (writer.run("c"), writer.groups) == ("C", [["c"]])


def test_slow_work_after_the_commit_holds_up_only_the_thread_that_wrote(pool):
    writer, released = Writer(), threading.Event()
    writer.after_commit = released.wait
    try:
        with locks.holding_users(["other"]):
            first, second = writer.queue(pool, "a", "b")
        assert (second.result(timeout=60), stored(), first.done()) == ("B", ["a", "b"], False)
    finally:
        released.set()
    assert first.result() == "A"
