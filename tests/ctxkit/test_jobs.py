from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from ctxkit import jobs, tasks
from ctxkit.errors import Refused
from ctxkit.models import Cancelled, Job, Trigger
from tests.costs.books import at_once

pytestmark = pytest.mark.django_db


@pytest.fixture
def work(monkeypatch):
    monkeypatch.setattr(jobs, "registry", {})
    return jobs.work("test")


def raising(error):
    def run(job):
        raise error

    return run


def test_a_job_keeps_what_its_work_returns(work):
    job = work(lambda job: job.arguments["n"] * 2).enqueue("a", n=21)
    jobs.run_next(jobs.SLOW)
    job.refresh_from_db()
    assert (job.state, job.result) == ("done", 42)


def test_two_requests_make_one_job_until_it_has_ended(work):
    idle = work(lambda job: None)
    first = idle.enqueue("a")
    assert idle.enqueue("a") == first
    jobs.run_next(jobs.SLOW)
    assert idle.enqueue("a") != first


def test_a_refusal_fails_the_job_with_its_reason(work):
    job = work(raising(Refused("No key is set."))).enqueue("a")
    jobs.run_next(jobs.SLOW)
    job.refresh_from_db()
    assert (job.state, job.error) == ("failed", "No key is set.")


def test_a_temporary_failure_is_retried_later_and_not_for_ever(work, time_machine):
    time_machine.move_to(timezone.now())
    job = work(raising(jobs.Retry("Overloaded."))).enqueue("a")
    for _ in range(jobs.MAX_ATTEMPTS):
        assert jobs.run_next(jobs.SLOW) == job
        assert jobs.run_next(jobs.SLOW) is None
        time_machine.shift(timedelta(hours=1))
    job.refresh_from_db()
    assert (job.state, job.error) == ("failed", "Overloaded.")


def test_a_dead_workers_job_is_taken_over_when_its_lease_ends(work, time_machine):
    time_machine.move_to(timezone.now())
    job = work(raising(SystemExit())).enqueue("a")
    with pytest.raises(SystemExit):
        jobs.run_next(jobs.SLOW)
    abandoned = Job.objects.get()
    work(lambda job: "finished")
    assert jobs.run_next(jobs.SLOW) is None

    time_machine.shift(30)
    jobs.run_next(jobs.SLOW)
    job.refresh_from_db()
    assert job.result == "finished"
    with pytest.raises(Cancelled):
        abandoned.report(1, 2)


def test_a_cancelled_job_stops_at_its_next_report(work):
    steps = []

    @work
    def count(job):
        for step in range(3):
            job.report(step, 3)
            steps.append(step)
            job.cancel()

    job = count.enqueue("a")
    jobs.run_next(jobs.SLOW)
    job.refresh_from_db()
    assert (job.state, steps) == ("cancelled", [0])


def test_a_worker_that_lost_its_lease_cannot_end_the_job(work, time_machine):
    time_machine.move_to(timezone.now())

    @work
    def slow(job):
        if job.attempts == 1:
            time_machine.shift(31)
            jobs.run_next(jobs.SLOW)
        return job.attempts

    slow.enqueue("a")
    jobs.run_next(jobs.SLOW)
    assert Job.objects.get().result == 2


def test_many_triggers_make_one_job_for_each_subject(work, run_jobs, django_assert_num_queries):
    idle = work(lambda job: None)
    with django_assert_num_queries(4):
        for subject in "aaba":
            idle.trigger(subject)
    run_jobs()
    assert sorted(Job.objects.values_list("subject", "state")) == [("a", "done"), ("b", "done")]
    assert not Trigger.objects.exists()


def test_a_trigger_during_a_run_starts_another_after_it_and_never_beside_it(work, run_jobs):
    runs = []

    @work
    def react(job):
        runs.append(job.pk)
        if len(runs) == 1:
            react.trigger("a"), react.trigger("a")
            assert jobs.run_next(jobs.SLOW) is None

    react.trigger("a")
    run_jobs()
    assert list(Job.objects.order_by("pk").values_list("pk", "state")) == [(pk, "done") for pk in runs]
    assert len(runs) == 2


def test_the_sweep_finds_a_trigger_whose_message_was_lost(work, django_capture_on_commit_callbacks):
    with django_capture_on_commit_callbacks() as before:
        tasks.sweep()
    work(lambda job: None).trigger("a")
    with django_capture_on_commit_callbacks() as after:
        tasks.sweep()
    assert (len(before), len(after)) == (0, 1)


@pytest.mark.django_db(transaction=True)
def test_transactions_that_queue_the_same_work_at_once_share_one_job(work):
    idle = work(lambda job: None)

    def enqueue(_):
        with transaction.atomic():
            return idle.enqueue("a").pk, Job.objects.count()

    assert set(at_once(6, enqueue)) == {(Job.objects.get().pk, 1)}


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer at a time.")
@pytest.mark.django_db(transaction=True)
def test_a_trigger_blocks_nobody_and_outlives_a_job_that_ran_before_its_commit(work, run_jobs):
    seen = []
    react = work(lambda job: seen.append(Job.objects.filter(kind="input").count()))
    with transaction.atomic():
        Job.objects.create(kind="input", state="done")
        react.trigger("a")
        at_once(1, lambda _: (react.trigger("a"), run_jobs()))
    run_jobs()
    assert seen == [0, 1]
